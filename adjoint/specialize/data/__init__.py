"""What Python does with arrays, containers and objects. Begin with `access`."""
