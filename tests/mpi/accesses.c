/* accesses [seed] [epochs]        any number of ranks; defaults 1 and 40
 *
 * Random one-sided operations on each kind of window, in each kind of epoch, with derived datatypes at both ends. Each
 * origin has a stripe of its own at each target, and keeps a model of it with Open MPI's own packing and arithmetic.
 * Prints "operations N". */
#include "stress.h"
#include <complex.h>

enum { STRIPE = 600000, MOST_OPERATIONS = 6 };
enum { ALLOCATE, CREATE, ALLOC_MEM, DYNAMIC, SHARED, FLAVORS };
enum { FENCE, ACTIVE, LOCK, LOCK_ALL, EPOCH_KINDS };
enum { INT, DOUBLE, LONG_DOUBLE, COMPLEX, DOUBLE_INT, SHORT_INT, ELEMENTS };

typedef struct { double value; int index; } double_int;
typedef struct { short value; int index; } short_int;
static const size_t extents[] = {sizeof(int), sizeof(double), sizeof(long double), sizeof(double complex), sizeof(double_int), sizeof(short_int)};

static MPI_Win window;
static MPI_Comm comm;
static MPI_Aint *bases;
static char *models, *own;
static int element, members, me;
static uint64_t state, operations;

static size_t below(size_t limit) { return mix(state += 0x9e3779b97f4a7c15u) % limit; }

static MPI_Datatype primitive(void) {
    const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_LONG_DOUBLE, MPI_C_DOUBLE_COMPLEX, MPI_DOUBLE_INT, MPI_SHORT_INT};
    return types[element];
}

static MPI_Op any_op(void) {
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_BXOR, MPI_BAND, MPI_BOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    if (!below(4)) return MPI_REPLACE;
    if (element >= DOUBLE_INT) return below(2) ? MPI_MINLOC : MPI_MAXLOC;
    return ops[below(element == INT ? 10 : element == COMPLEX ? 2 : 4)];
}

/* Small values, so that sums and products are exact. */
static void *random_elements(size_t count) {
    char *bytes = memset(allocate(count * extents[element]), 0, count * extents[element]);
    for (size_t i = 0; i < count; i++) {
        int value = (int)below(7) - 3, index = (int)below(5);
        if (element == INT) ((int *)bytes)[i] = value;
        if (element == DOUBLE) ((double *)bytes)[i] = value;
        if (element == LONG_DOUBLE) ((long double *)bytes)[i] = value;
        if (element == COMPLEX) ((double complex *)bytes)[i] = value + index * I;
        if (element == DOUBLE_INT) ((double_int *)bytes)[i] = (double_int){value, index};
        if (element == SHORT_INT) ((short_int *)bytes)[i] = (short_int){value, index};
    }
    return bytes;
}

#define SAME(type, field) (((type *)a)[i] field == ((type *)b)[i] field)

static int are_same(const void *a, const void *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int is_same = element == INT ? SAME(int, ) : element == DOUBLE ? SAME(double, ) : element == LONG_DOUBLE ? SAME(long double, )
                    : element == COMPLEX ? SAME(double complex, )
                    : element == DOUBLE_INT ? SAME(double_int, .value) && SAME(double_int, .index)
                                            : SAME(short_int, .value) && SAME(short_int, .index);
        if (!is_same) return 0;
    }
    return 1;
}

/* `rows` times `width` elements, within three times that many. */
typedef struct { MPI_Datatype type; int count; } layout;

static layout any_layout(int rows, int width) {
    layout made = {primitive(), 1};
    int *starts = allocate(rows * sizeof *starts);
    for (int i = 0; i < rows; i++) starts[i] = (rows - 1 - i) * 3 * width + (int)below(width + 1);
    switch (below(5)) {
    case 0: MPI_Type_vector(rows, width, 2 * width, primitive(), &made.type); break;
    case 1: MPI_Type_create_indexed_block(rows, width, starts, primitive(), &made.type); break;
    case 2: MPI_Type_vector(width, 1, 2, primitive(), &made.type), made.count = rows; break;
    default: MPI_Type_contiguous(width, primitive(), &made.type), made.count = rows;
    }
    free(starts);
    MPI_Type_commit(&made.type);
    return made;
}

static void copy(const void *from, layout of_from, void *to, layout of_to) {
    MPI_Sendrecv(from, of_from.count, of_from.type, 0, 0, to, of_to.count, of_to.type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* One operation's buffers, until its epoch is over. */
typedef struct { void *source, *result, *expected; size_t room; MPI_Request request; } started;

static started start_one(int target, int is_atomic, int has_requests) {
    size_t most = STRIPE / extents[element] / 3, sizes[] = {1, 5, 100, 3000, most};
    int elements = 1 + below(sizes[below(5)]), rows = 1 + below(below(2) ? elements : 1 + (elements > 2)), width = elements / rows;
    size_t count = rows * width, room = 3 * count, at = below(3 * most - room + 1) * extents[element];
    layout there = any_layout(rows, width), here = any_layout(rows, width), back = any_layout(rows, width), plain = {primitive(), count};
    started s = {random_elements(room), random_elements(room), random_elements(room), room, MPI_REQUEST_NULL};
    char *model = models + (size_t)target * STRIPE + at;
    MPI_Aint place = bases[target] + (MPI_Aint)me * STRIPE + at;
    int fetches = below(2);
    MPI_Op op = !is_atomic ? (fetches ? MPI_NO_OP : MPI_REPLACE) : fetches && !below(4) ? MPI_NO_OP : any_op();

    memcpy(s.expected, s.result, room * extents[element]);
    if (fetches) copy(model, there, s.expected, back);
    void *old = random_elements(count), *new = random_elements(count);
    copy(model, there, old, plain);
    copy(s.source, here, new, plain);
    if (op != MPI_REPLACE && op != MPI_NO_OP) MPI_Reduce_local(new, old, count, primitive(), op);
    copy(op == MPI_REPLACE ? new : old, plain, model, there);
    free(old), free(new);

#define SOURCE s.source, here.count, here.type
#define RESULT s.result, back.count, back.type
#define TARGET target, place, there.count, there.type
#define CALL(blocking, requesting, ...) (has_requests ? requesting(__VA_ARGS__, window, &s.request) : blocking(__VA_ARGS__, window))
    if (is_atomic && fetches) CALL(MPI_Get_accumulate, MPI_Rget_accumulate, SOURCE, RESULT, TARGET, op);
    else if (is_atomic) CALL(MPI_Accumulate, MPI_Raccumulate, SOURCE, TARGET, op);
    else if (fetches) CALL(MPI_Get, MPI_Rget, RESULT, TARGET);
    else CALL(MPI_Put, MPI_Rput, SOURCE, TARGET);
    MPI_Type_free(&there.type), MPI_Type_free(&here.type), MPI_Type_free(&back.type);
    operations++;
    return s;
}

static void check(started *s) {
    REQUIRE(are_same(s->result, s->expected, s->room), "a wrong result in operation %lu, on element %d", operations, element);
    free(s->source), free(s->result), free(s->expected);
}

/* Accumulates may overlap within an epoch, and must keep their order. A put or a get is alone in its own. */
static void epoch(int kind) {
    started all[MOST_OPERATIONS];
    int target = below(members), is_atomic = below(2), count = is_atomic ? 1 + below(MOST_OPERATIONS) : 1;
    int has_requests = kind >= LOCK && below(2);
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    if (kind == FENCE) MPI_Win_fence(0, window);
    if (kind == ACTIVE) MPI_Win_post(group, 0, window), MPI_Win_start(group, 0, window);
    if (kind == LOCK) MPI_Win_lock(below(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
    if (kind == LOCK_ALL) MPI_Win_lock_all(0, window);
    for (int i = 0; i < count; i++) all[i] = start_one(target, is_atomic, has_requests);
    int ends_early = has_requests || (kind >= LOCK && below(2));
    if (ends_early && !has_requests) below(2) ? MPI_Win_flush_local(target, window) : MPI_Win_flush_all(window);
    for (int i = 0; ends_early && i < count; i++) {
        MPI_Wait(&all[i].request, MPI_STATUS_IGNORE);
        memset(all[i].source, 0x55, all[i].room * extents[element]);
        check(&all[i]);
    }
    if (kind == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (kind == ACTIVE) MPI_Win_complete(window), MPI_Win_wait(window);
    if (kind == LOCK) MPI_Win_unlock(target, window);
    if (kind == LOCK_ALL) MPI_Win_unlock_all(window);
    for (int i = 0; !ends_early && i < count; i++) check(&all[i]);
    MPI_Group_free(&group);
}

static void open_window(int flavor, size_t bytes) {
    MPI_Aint base = 0;
    if (flavor == ALLOCATE) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &own, &window);
    if (flavor == SHARED) MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &own, &window);
    if (flavor == ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &own);
    if (flavor == CREATE || flavor == DYNAMIC) own = allocate(bytes);
    if (flavor == CREATE || flavor == ALLOC_MEM) MPI_Win_create(own, bytes, 1, MPI_INFO_NULL, comm, &window);
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
        MPI_Win_attach(window, own, bytes);
        MPI_Get_address(own, &base);
    }
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, comm);
}

static void run(int flavor, int epochs) {
    MPI_Comm_size(comm, &members), MPI_Comm_rank(comm, &me);
    size_t bytes = (size_t)members * STRIPE;
    char *wanted = allocate(bytes);
    models = allocate(bytes), bases = allocate(members * sizeof *bases);
    open_window(flavor, bytes);
    for (element = 0; element < ELEMENTS; element++) {
        memset(own, 0, bytes), memset(models, 0, bytes);
        MPI_Barrier(comm);
        for (int i = 0; i < epochs; i++) {
            epoch(i * EPOCH_KINDS / epochs);
            if (i * EPOCH_KINDS / epochs != (i + 1) * EPOCH_KINDS / epochs) MPI_Barrier(comm);
        }
        MPI_Alltoall(models, STRIPE, MPI_BYTE, wanted, STRIPE, MPI_BYTE, comm);
        REQUIRE(are_same(own, wanted, bytes / extents[element]), "wrong memory in flavor %d, on element %d", flavor, element);
    }
    MPI_Win_free(&window);
    if (flavor == ALLOC_MEM) MPI_Free_mem(own);
    if (flavor == CREATE || flavor == DYNAMIC) free(own);
    free(models), free(bases), free(wanted);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 1);
    state = mix(argument(argc, argv, 1, 1)) + rank;
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        if (flavor == SHARED) MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
        else MPI_Comm_split(MPI_COMM_WORLD, 0, flavor % 2 ? -rank : rank, &comm);
        run(flavor, argument(argc, argv, 2, 40));
        MPI_Comm_free(&comm);
    }
    MPI_Finalize();
    if (rank == 0) printf("operations %lu\n", operations);
    return 0;
}
