"""Correlations for flow, heat transfer and the properties of fluids."""

import numpy as np


def fluids_system_curve():
    """fluids: pumping power by pipe and fluid."""
    import fluids

    def pumping_power(x):
        diameter, roughness, density, viscosity = x
        power = 0.0
        for flow in np.linspace(0.002, 0.05, 200):
            velocity = flow / (np.pi * diameter**2 / 4)
            reynolds = fluids.Reynolds(V=velocity, D=diameter, rho=density, mu=viscosity)
            friction = fluids.friction_factor(reynolds, eD=roughness / diameter)
            k = fluids.K_from_f(fd=friction, L=120.0, D=diameter)
            k += fluids.entrance_sharp() + fluids.exit_normal()
            k += fluids.bend_rounded(Di=diameter, angle=90.0, fd=friction)
            power += flow * fluids.dP_from_K(k, rho=density, V=velocity)
        return power

    return pumping_power, [0.1, 5e-5, 998.0, 1e-3]


def fluids_two_phase():
    """fluids: two-phase pressure drop by flow."""
    from fluids import two_phase_dP

    def pressure_drop(x):
        m, diameter, rhol, rhog = x
        return sum(
            two_phase_dP(
                m=m, x=q, rhol=rhol, rhog=rhog, mul=180e-6, mug=14e-6, sigma=0.0487, D=diameter, L=0.1
            )
            for q in np.linspace(0.05, 0.95, 200)
        )

    return pressure_drop, [0.6, 0.05, 915.0, 2.67]


def ht_exchanger():
    """ht: an exchanger's duty by its size."""
    import ht

    def duty(x):
        area, diameter, hot_inlet = x
        total = 0.0
        for flow in np.linspace(0.5, 5.0, 150):
            reynolds = 4 * flow / (20 * np.pi * diameter * 1e-3)
            nusselt = ht.Nu_conv_internal(Re=reynolds, Pr=6.9, eD=1e-4)
            u = 1 / (diameter / (0.6 * nusselt) + 1 / 900)
            total += ht.effectiveness_NTU_method(
                mh=5.2, mc=flow, Cph=1860.0, Cpc=4180.0, subtype="S&T", Tci=15.0, Thi=hot_inlet, UA=u * area
            )["Q"]
        return total

    return duty, [12.0, 0.02, 130.0]


def chemicals_flash():
    """chemicals: a flash by pressure and composition."""
    from chemicals import flash_wilson

    def vapour(x):
        pressure, fractions = x[0], list(x[1:] / x[1:].sum())
        total = 0.0
        for temperature in np.linspace(280.0, 340.0, 100):
            _, _, fraction, _, ys = flash_wilson(
                zs=fractions,
                Tcs=[190.56, 305.32, 369.83, 425.12, 469.7, 507.6],
                Pcs=[4.599e6, 4.872e6, 4.248e6, 3.796e6, 3.37e6, 3.025e6],
                omegas=[0.008, 0.098, 0.152, 0.193, 0.251, 0.2975],
                T=temperature,
                P=pressure,
            )
            total += fraction * ys[2]
        return total

    return vapour, [2e6, 0.3, 0.15, 0.2, 0.15, 0.12, 0.08]


def thermo_peng_robinson():
    """thermo: Peng-Robinson enthalpy by critical constants."""
    from thermo.eos import PR

    def departure(x):
        total = 0.0
        for temperature in np.linspace(280.0, 400.0, 100):
            state = PR(Tc=x[0], Pc=x[1], omega=x[2], T=temperature, P=2e6)
            total += state.H_dep_l + 1e7 * state.V_l
        return total

    return departure, [507.6, 3.025e6, 0.2975]


def thermo_nrtl():
    """thermo: NRTL activities by interaction parameters."""
    from thermo.nrtl import NRTL

    def misfit(x):
        total = 0.0
        for first in np.linspace(0.02, 0.98, 60):
            model = NRTL(
                T=343.15,
                xs=[first, 1 - first],
                tau_bs=[[0.0, x[0]], [x[1], 0.0]],
                alpha_cs=[[0.0, x[2]], [x[2], 0.0]],
            )
            gammas = model.gammas()
            total += (np.log(gammas[0] / gammas[1]) - 1.2 * (1 - 2 * first)) ** 2
        return total

    return misfit, [-61.0, 673.2, 0.2974]


def iapws_superheater():
    """iapws: the exergy of steam by pressure and temperature."""
    from iapws import IAPWS97

    def exergy(x):
        total = 0.0
        for rise in np.linspace(0.0, 150.0, 20):
            steam = IAPWS97(P=x[0], T=x[1] + rise)
            total += steam.h - 298.15 * steam.s
        return total

    return exergy, [6.0, 650.0]


def ambiance_climb():
    """ambiance: drag by altitude and Mach number."""
    from ambiance import Atmosphere

    share = np.linspace(0.01, 1.0, 2000)

    def drag(x):
        air = Atmosphere(x[0] * share)
        speed = x[1] * air.speed_of_sound
        return np.mean(0.5 * air.density * speed**2 * (speed / air.kinematic_viscosity) ** -0.2)

    return drag, [24321.0, 0.8]
