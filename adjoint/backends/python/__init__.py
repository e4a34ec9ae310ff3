"""From IR to Python source that reads as a person would have written it. Begin with `module`."""
