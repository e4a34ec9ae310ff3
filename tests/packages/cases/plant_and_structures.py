"""Power cycles, frames and slabs."""


def _portal(column, beam, span):
    from Pynite import FEModel3D

    frame = FEModel3D()
    for name, x, y in [("A", 0, 0), ("B", 0, 144), ("C", span, 144), ("D", span, 0)]:
        frame.add_node(name, x, y, 0)
    frame.add_material("steel", 29000, 11200, 0.3, 2.8e-4)
    frame.add_section("column", 14.4, 93.4, column, 1.39)
    frame.add_section("beam", 7.1, 18.3, beam, 0.35)
    frame.add_member("left", "A", "B", "steel", "column")
    frame.add_member("top", "B", "C", "steel", "beam")
    frame.add_member("right", "D", "C", "steel", "column")
    for foot in "AD":
        frame.def_support(foot, *[True] * 6)
    frame.add_node_load("B", "FX", 10)
    frame.add_member_dist_load("top", "Fy", -0.2, -0.3)
    return frame


def pynite_moment():
    """PyNiteFEA: a frame's largest moment by sections and span."""
    import Pynite  # noqa: F401

    def moment(x):
        frame = _portal(*x)
        frame.analyze()
        return frame.members["top"].max_moment("Mz")

    return moment, [272.0, 82.7, 180.0]


def pynite_second_order():
    """PyNiteFEA: a frame's P-delta sway by sections and load."""
    import Pynite  # noqa: F401

    def sway(x):
        frame = _portal(x[0], x[1], 180.0)
        frame.add_node_load("C", "FY", -x[2])
        frame.analyze_PDelta()
        return frame.nodes["B"].DX["Combo 1"]

    return sway, [272.0, 82.7, 150.0]


def pynite_slab():
    """PyNiteFEA: a slab's deflection by thickness and stiffness."""
    from Pynite import FEModel3D

    def deflection(x):
        slab = FEModel3D()
        slab.add_material("concrete", x[1], 0.4 * x[1], x[2], 0.0)
        slab.add_rectangle_mesh("slab", 2.0, 4.0, 4.0, x[0], "concrete")
        slab.meshes["slab"].generate()
        for name in slab.quads:
            slab.add_quad_surface_pressure(name, 5.0)
        for name, node in slab.nodes.items():
            if node.X == 0:
                slab.def_support(name, *[True] * 6)
        slab.analyze_linear()
        return sum(node.DZ["Combo 1"] for node in slab.nodes.values())

    return deflection, [0.2, 3e7, 0.17]


def pyromat_brayton_cycle():
    """PYroMat: a gas turbine's work by pressure ratio and temperatures."""
    import pyromat

    air = pyromat.get("ig.air")

    def work(x):
        compressed = air.T(s=air.s(T=x[1], p=1.013), p=1.013 * x[0])
        expanded = air.T(s=air.s(T=x[2], p=1.013 * x[0]), p=1.013)
        return (air.h(T=x[2]) - air.h(T=expanded) - air.h(T=compressed) + air.h(T=x[1])).item()

    return work, [12.0, 295.0, 1400.0]


def pyromat_rankine_cycle():
    """PYroMat: a Rankine cycle's efficiency by pressures and superheat."""
    import pyromat

    water = pyromat.get("mp.H2O")

    def efficiency(x):
        liquid = water.state(p=x[0], x=0)
        steam = water.state(p=x[1], T=x[2])
        exhaust = water.state(p=x[0], s=steam["s"])
        return ((steam["h"] - exhaust["h"]) / (steam["h"] - liquid["h"])).item()

    return efficiency, [0.1, 60.0, 750.0]
