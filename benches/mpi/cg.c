/* cg [SIDE]        The solver of examples/cg.rs, in MPI. It needs a row for each rank. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int me, size, width, length;

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int i = width; i < length - width; i++) sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void exchange_rows(double *p) {
    int above = me > 0 ? me - 1 : MPI_PROC_NULL, below = me + 1 < size ? me + 1 : MPI_PROC_NULL;
    MPI_Request requests[2];
    MPI_Irecv(p, width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(p + length - width, width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Send(p + width, width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD);
    MPI_Send(p + length - 2 * width, width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void multiply(double *restrict p, double *restrict q) {
    exchange_rows(p);
    for (int row = width; row < length - width; row += width)
        for (int i = row + 1; i < row + width - 1; i++) q[i] = 4 * p[i] - p[i - 1] - p[i + 1] - p[i - width] - p[i + width];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int side = argc > 1 ? atoi(argv[1]) : 64, rows = (side + me) / size, steps = 0;
    width = side + 2, length = (rows + 2) * width;
    double *r = calloc(length, sizeof *r), *p = calloc(length, sizeof *p), *x = calloc(length, sizeof *x), *q = calloc(length, sizeof *q);
    for (int row = 1; row <= rows; row++)
        for (int i = 1; i <= side; i++) r[row * width + i] = p[row * width + i] = 1;
    exchange_rows(p);
    double residual = dot(r, r), began = MPI_Wtime();
    for (; residual > 1e-16; steps++) {
        multiply(p, q);
        double alpha = residual / dot(p, q), before = residual;
        for (int i = 0; i < length; i++) x[i] += alpha * p[i];
        for (int i = 0; i < length; i++) r[i] -= alpha * q[i];
        residual = dot(r, r);
        for (int i = 0; i < length; i++) p[i] = r[i] + residual / before * p[i];
    }
    double seconds = MPI_Wtime() - began, norm = sqrt(dot(x, x));
    if (me == 0) printf("steps %d\nnorm %.3f\nmicroseconds %.0f\n", steps, norm, seconds * 1e6);
    MPI_Finalize();
    return 0;
}
