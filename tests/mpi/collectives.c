/* collectives SEED CALLS
 *
 * Random collectives on random communicators, each checked against a model that every rank computes. The ranks describe
 * the same data with different types, and some calls are left outstanding together. Rank 0 prints "calls N". */
#include "stress.h"
#include <stdbool.h>

enum { MOST_RANKS = 64, OUTSTANDING = 5, HOLE = -7 };
enum kind { BARRIER, BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, GATHER, SCATTER, ALLGATHER, ALLTOALL, KINDS };

/* An element is a pair of ints, side by side or with a hole after each. */
static MPI_Datatype types[2];
static MPI_Op compose_op;
static uint64_t shared_state, own_state;

static int draw(uint64_t *state, int below) { return mix(++*state) % below; }

/* The pair stands for `x * a + b`. Composing those is associative, and does not commute. */
static void compose(const unsigned *left, unsigned *right, int step) {
    right[step] += left[step] * right[0];
    right[0] *= left[0];
}

static void compose_all(void *left, void *right, int *count, MPI_Datatype *type) {
    int step = *type == types[1] ? 2 : 1;
    for (int i = 0; i < *count; i++) compose((unsigned *)left + 2 * step * i, (unsigned *)right + 2 * step * i, step);
}

/* Blocks of elements, some with a gap before them. */
typedef struct {
    int *ints, step, length, counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Datatype type;
} buffer;

static int *element(const buffer *b, int block, int index) { return b->ints + 2 * b->step * (b->places[block] + index); }

static void allocate_blocks(buffer *b, int blocks, bool has_gaps, int has_holes) {
    int end = 0;
    for (int turn = 0; turn < blocks; turn++) {
        int block = has_gaps ? blocks - 1 - turn : turn;
        b->places[block] = end + has_gaps;
        end = b->places[block] + b->counts[block];
    }
    b->step = 1 + has_holes, b->type = types[has_holes], b->length = 2 * b->step * end + 1;
    b->ints = allocate(b->length * sizeof *b->ints);
    for (int i = 0; i < b->length; i++) b->ints[i] = HOLE;
}

typedef struct {
    enum kind kind;
    int number, me, size, root, count;
    bool is_varied, is_in_place;
    MPI_Comm comm;
    MPI_Op op;
    buffer in, out;
    int *expected;
} call;

/* The elements that one rank has for another. The count is the same both ways, as a call in place needs. */
static int count_of(const call *c, int from, int to) {
    int key = c->kind == ALLTOALL ? from * to + from + to : c->kind == SCATTER || c->kind == REDUCE_SCATTER ? to : from;
    return c->is_varied ? (int)(mix(c->number * 977 + key) % 3) * c->count / 2 : c->count;
}

static void make_value(const call *c, int from, int to, int index, unsigned pair[2]) {
    uint64_t bits = mix((((uint64_t)c->number * MOST_RANKS + from) * MOST_RANKS + to) * 1000003 + index);
    pair[0] = bits % 8 * 2 + 1, pair[1] = bits >> 40;
}

static void make_reduced(const call *c, int to, int index, unsigned result[2]) {
    make_value(c, c->size - 1, to, index, result);
    for (int from = c->size - 2; from >= 0; from--) {
        unsigned next[2];
        make_value(c, from, to, index, next);
        if (c->op == compose_op) compose(next, result, 1);
        else if (c->op == MPI_SUM) result[0] += next[0], result[1] += next[1];
        else if (next[0] < result[0] || (next[0] == result[0] && next[1] < result[1])) memcpy(result, next, sizeof next);
    }
}

/* With `from` at -1, it writes the reduction of every rank's. */
static void write_block(const call *c, buffer *b, int block, int from, int to) {
    for (int i = 0; i < b->counts[block]; i++) {
        unsigned pair[2];
        if (from < 0) make_reduced(c, to, i, pair);
        else make_value(c, from, to, i, pair);
        element(b, block, i)[0] = pair[0], element(b, block, i)[b->step] = pair[1];
    }
}

static bool reduces(const call *c) { return c->kind >= REDUCE && c->kind <= REDUCE_SCATTER; }

static bool deals(const call *c) { return c->kind == SCATTER || c->kind == ALLTOALL || c->kind == REDUCE_SCATTER; }

static bool collects(const call *c) { return c->kind == GATHER || c->kind == ALLGATHER || c->kind == ALLTOALL; }

static bool has_result(const call *c) { return c->kind != BARRIER && (c->me == c->root || (c->kind != REDUCE && c->kind != GATHER)); }

static void prepare(call *c) {
    int common_holes = c->op == compose_op && draw(&shared_state, 2);
    int in_blocks = deals(c) ? c->size : 1, out_blocks = collects(c) ? c->size : 1;
    for (int i = 0; i < in_blocks; i++) c->in.counts[i] = count_of(c, c->me, i);
    for (int i = 0; i < out_blocks; i++) c->out.counts[i] = count_of(c, i, c->me);
    allocate_blocks(&c->in, in_blocks, c->is_varied && deals(c) && !reduces(c), reduces(c) ? common_holes : draw(&own_state, 3) == 0);
    allocate_blocks(&c->out, out_blocks, c->is_varied && collects(c), reduces(c) ? common_holes : draw(&own_state, 3) == 0);
    for (int i = 0; i < in_blocks; i++) write_block(c, &c->in, i, c->me, i);

    buffer model = c->out;
    model.ints = c->expected = memcpy(allocate(model.length * sizeof(int)), c->out.ints, model.length * sizeof(int));
    c->is_in_place &= has_result(c) && (c->kind != SCATTER || c->me == c->root);
    for (int i = 0; i < out_blocks && has_result(c) && !(c->kind == SCATTER && c->is_in_place); i++)
        write_block(c, &model, i, reduces(c) ? -1 : collects(c) ? i : c->root, deals(c) ? c->me : 0);

    if (c->kind == BCAST && c->me == c->root) write_block(c, &c->out, 0, c->me, 0);
    if (!c->is_in_place || c->kind == BCAST || c->kind == SCATTER || c->kind == REDUCE_SCATTER) return;
    if (c->kind != ALLTOALL) write_block(c, &c->out, collects(c) ? c->me : 0, c->me, 0);
    for (int i = 0; i < out_blocks && c->kind == ALLTOALL; i++) write_block(c, &c->out, i, c->me, i);
}

/* Makes the blocking call, or with a request the other. */
#define CALL(blocking, nonblocking, ...) (request ? MPI_##nonblocking(__VA_ARGS__, request) : MPI_##blocking(__VA_ARGS__))
#define EVEN(b) (b).counts[0], (b).type
#define VARIED(b) (b).counts, (b).places, (b).type

static int start_reduction(call *c, MPI_Request *request) {
    void *in = c->is_in_place ? MPI_IN_PLACE : c->in.ints, *out = c->is_in_place && deals(c) ? c->in.ints : c->out.ints;
    MPI_Datatype type = c->op == MPI_SUM ? MPI_UNSIGNED : c->op == MPI_MINLOC ? MPI_2INT : c->in.type;
    int scale = c->op == MPI_SUM ? 2 : 1, count = scale * c->count;
    if (c->kind == REDUCE) return CALL(Reduce, Ireduce, in, out, count, type, c->op, c->root, c->comm);
    if (c->kind == ALLREDUCE) return CALL(Allreduce, Iallreduce, in, out, count, type, c->op, c->comm);
    if (!c->is_varied) return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, c->op, c->comm);
    for (int i = 0; i < c->size; i++) c->in.counts[i] *= scale;
    return CALL(Reduce_scatter, Ireduce_scatter, in, out, c->in.counts, type, c->op, c->comm);
}

static int start_call(call *c, MPI_Request *request) {
    void *in = c->is_in_place && c->kind != SCATTER ? MPI_IN_PLACE : c->in.ints;
    void *out = c->is_in_place && c->kind == SCATTER ? MPI_IN_PLACE : c->out.ints;
    switch (c->kind + KINDS * c->is_varied) {
    case BARRIER: return CALL(Barrier, Ibarrier, c->comm);
    case BCAST: return CALL(Bcast, Ibcast, out, EVEN(c->out), c->root, c->comm);
    case GATHER: return CALL(Gather, Igather, in, EVEN(c->in), out, EVEN(c->out), c->root, c->comm);
    case SCATTER: return CALL(Scatter, Iscatter, in, EVEN(c->in), out, EVEN(c->out), c->root, c->comm);
    case ALLGATHER: return CALL(Allgather, Iallgather, in, EVEN(c->in), out, EVEN(c->out), c->comm);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, in, EVEN(c->in), out, EVEN(c->out), c->comm);
    case KINDS + GATHER: return CALL(Gatherv, Igatherv, in, EVEN(c->in), out, VARIED(c->out), c->root, c->comm);
    case KINDS + SCATTER: return CALL(Scatterv, Iscatterv, in, VARIED(c->in), out, EVEN(c->out), c->root, c->comm);
    case KINDS + ALLGATHER: return CALL(Allgatherv, Iallgatherv, in, EVEN(c->in), out, VARIED(c->out), c->comm);
    case KINDS + ALLTOALL: return CALL(Alltoallv, Ialltoallv, in, VARIED(c->in), out, VARIED(c->out), c->comm);
    default: return start_reduction(c, request);
    }
}

static void check(call *c) {
    if (c->kind == REDUCE_SCATTER && c->is_in_place) memcpy(c->out.ints, c->in.ints, (c->out.length - 1) * sizeof(int));
    for (int i = 0; i < c->out.length; i++)
        REQUIRE(c->out.ints[i] == c->expected[i], "call %d of kind %d, %d elements: int %d is %d, not %d", c->number, c->kind,
                c->count, i, c->out.ints[i], c->expected[i]);
    free(c->in.ints), free(c->out.ints), free(c->expected);
}

static void draw_call(call *c, int number, MPI_Comm comm) {
    static const int LONGEST[] = {2, 20, 20, 600, 9000, 30000};
    *c = (call){.number = number, .comm = comm, .kind = draw(&shared_state, KINDS)};
    MPI_Comm_rank(comm, &c->me), MPI_Comm_size(comm, &c->size);
    c->root = draw(&shared_state, 1000) % c->size;
    c->count = draw(&shared_state, LONGEST[draw(&shared_state, 6)]);
    c->is_varied = c->kind >= REDUCE_SCATTER && draw(&shared_state, 2);
    c->is_in_place = draw(&shared_state, 3) == 0;
    c->op = (MPI_Op[]){MPI_SUM, MPI_MINLOC, compose_op, compose_op}[draw(&shared_state, 4)];
    prepare(c);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    REQUIRE(ranks <= MOST_RANKS, "too many ranks");
    shared_state = mix(argument(argc, argv, 1, 1)), own_state = mix(shared_state + rank);
    MPI_Datatype spread;
    MPI_Type_contiguous(2, MPI_INT, &types[0]);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spread);
    MPI_Type_create_resized(spread, 0, 4 * sizeof(int), &types[1]);
    MPI_Type_commit(&types[0]), MPI_Type_commit(&types[1]);
    MPI_Op_create(compose_all, false, &compose_op);

    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_NULL};
    int made = 0, wanted = argument(argc, argv, 2, 300);
    for (int round = 0; made < wanted; round++) {
        if (round % 30 == 0) {
            if (round) MPI_Comm_free(&comms[1]);
            MPI_Comm_split(MPI_COMM_WORLD, draw(&own_state, 4) == 0, draw(&own_state, 100), &comms[1]);
        }
        call calls[OUTSTANDING];
        MPI_Request requests[OUTSTANDING];
        for (int i = 0; i < OUTSTANDING; i++) {
            draw_call(&calls[i], made++, comms[draw(&shared_state, 2)]);
            requests[i] = MPI_REQUEST_NULL;
            start_call(&calls[i], draw(&shared_state, 2) ? &requests[i] : NULL);
        }
        for (int i = OUTSTANDING - 1; i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE), check(&calls[i]);
    }
    if (rank == 0) printf("calls %d\n", made);
    MPI_Finalize();
    return 0;
}
