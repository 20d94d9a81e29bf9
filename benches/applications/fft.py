"""Transform a cube of 32 points a side there and back, many times, with mpi4py-fft."""

import numpy
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

transform = PFFT(MPI.COMM_WORLD, (32, 32, 32), dtype=numpy.complex128, planner_effort="FFTW_ESTIMATE")
field = newDistArray(transform, False)
field[:] = numpy.random.default_rng(MPI.COMM_WORLD.rank).random(field.shape)
for _ in range(3000):
    field = transform.backward(transform.forward(field), field)
energy = MPI.COMM_WORLD.reduce(float(numpy.sum(abs(transform.forward(field)) ** 4)))
if MPI.COMM_WORLD.rank == 0:
    print("answer", energy)
