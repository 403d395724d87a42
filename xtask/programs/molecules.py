"""Molecular dynamics: 200 steps of a Lennard-Jones gas in OpenMM, on an OpenCL device."""

import itertools

import openmm

system, force = openmm.System(), openmm.NonbondedForce()
positions = [openmm.Vec3(*cell) * 0.4 for cell in itertools.product(range(6), repeat=3)]
for _ in positions:
    system.addParticle(39.9)
    force.addParticle(0, 0.34, 0.99)
system.addForce(force)
integrator = openmm.VerletIntegrator(0.002)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions(positions)
integrator.step(200)
state = context.getState(getEnergy=True)
for energy in (state.getPotentialEnergy(), state.getKineticEnergy()):
    print("result:", energy.format("%.2f"))
