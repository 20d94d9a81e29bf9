/* Open MPI's collectives, in the core's terms. Each is described once, for its blocking and its non-blocking call. */
#include "collectives.h"

/* Programs take the vector of their own operation for one value, though MPI lets it be cut. Up to this size it is not. */
enum { LARGEST_UNCUT = 32 << 10 };
enum { LONG_BLOCK = 64 << 10 };

/* ---- buffers ---- */

HOT size_t bytes_of(int count, const ompi_datatype_t *type) { return (size_t)count * type->super.size; }

HOT area one(const void *address, int count, ompi_datatype_t *type) { return (area){address, type, 1, count, NULL, NULL}; }

HOT area even(const void *address, int count, ompi_datatype_t *type, ompi_communicator_t *comm) {
    return (area){address, type, ompi_comm_size(comm), count, NULL, NULL};
}

HOT area varied(const void *address, const int *counts, const int *displacements, ompi_datatype_t *type, ompi_communicator_t *comm) {
    return (area){address, type, ompi_comm_size(comm), 0, counts, displacements};
}

/* The base of an area with displacements need not lie in any buffer, so its first block is asked about. */
HOT bool is_area_on_device(area a) {
    if (OPAL_LIKELY(!shim_has_devices)) return false;
    int block = 0;
    while (a.displacements && block + 1 < a.blocks && !a.counts[block]) block++;
    ptrdiff_t offset = a.displacements ? a.displacements[block] * (a.type->super.ub - a.type->super.lb) : 0;
    return is_on_device((data){(const char *)a.address + offset, 1, a.type});
}

/* Makes an area one side of the call, as it is where that is possible. */
HOT void use(job *j, enum side side, area a, int packed) {
    data whole = {a.address, (size_t)a.blocks * a.count, a.type};
    bool has_no_gaps = a.type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS;
    bool is_plain = a.counts ? has_no_gaps : is_contiguous(whole) && (a.blocks == 1 || bytes_of(a.count, a.type) == j->call.length);
    if (OPAL_UNLIKELY(!is_plain || is_area_on_device(a))) {
        shim_stage(j, side, &(area){a.address, a.type, a.blocks, a.count, a.counts, a.displacements}, packed);
        return;
    }
    if (side == INPUT) j->call.input = start_of(whole);
    else j->call.output = start_of(whole);
    if (a.counts) shim_lay_out(j, side, &a, a.blocks);
}

HOT ptrdiff_t offset_of(const job *j, const core_block *table, int rank) {
    return table ? table[rank].offset : (ptrdiff_t)(rank * j->call.length);
}

/* Programs receive into more room than is sent, though MPI forbids it. The length that is sent counts. */
HOT void set_length(job *j, size_t sent, size_t room) {
    j->call.length = sent;
    if (OPAL_UNLIKELY(sent > room)) j->error = MPI_ERR_TRUNCATE, j->call.length = room;
}

/* ---- moving data ---- */

HOT void describe_barrier(job *j, ompi_communicator_t *comm) {
    (void)comm;
    j->call.kind = CORE_BARRIER;
}

HOT void describe_bcast(job *j, void *buffer, int count, ompi_datatype_t *type, int root, ompi_communicator_t *comm) {
    j->call.kind = CORE_BROADCAST, j->call.root = root, j->call.length = bytes_of(count, type);
    bool is_root = ompi_comm_rank(comm) == root;
    use(j, is_root ? INPUT : OUTPUT, one(buffer, count, type), is_root ? ALL_BLOCKS : NO_BLOCK);
    if (is_root) j->call.output = (void *)j->call.input;
}

/* For a member that gets every block. */
HOT void collect(job *j, area own, area all, int rank) {
    bool is_in_place = own.address == MPI_IN_PLACE;
    size_t room = bytes_of(all.counts ? all.counts[rank] : all.count, all.type);
    set_length(j, is_in_place ? room : bytes_of(own.count, own.type), room);
    use(j, OUTPUT, all, is_in_place ? rank : NO_BLOCK);
    if (all.counts && j->call.output_table) j->tables[OUTPUT][rank].length = j->call.length;
    if (is_in_place) j->call.input = (char *)j->call.output + offset_of(j, j->call.output_table, rank);
    else use(j, INPUT, own, ALL_BLOCKS);
}

HOT void gather_at(job *j, area own, area all, bool is_varied, int root, ompi_communicator_t *comm) {
    j->call.kind = CORE_GATHER, j->call.root = root;
    if (ompi_comm_rank(comm) == root) return collect(j, own, all, root);
    j->call.length = bytes_of(own.count, own.type);
    use(j, INPUT, own, ALL_BLOCKS);
    if (is_varied) shim_lay_out(j, OUTPUT, NULL, all.blocks);
}

HOT void scatter_from(job *j, area all, area own, bool is_varied, int root, ompi_communicator_t *comm) {
    j->call.kind = CORE_SCATTER, j->call.root = root;
    if (ompi_comm_rank(comm) != root) {
        j->call.length = bytes_of(own.count, own.type);
        use(j, OUTPUT, own, NO_BLOCK);
        if (is_varied) shim_lay_out(j, INPUT, NULL, all.blocks);
        return;
    }
    bool is_in_place = own.address == MPI_IN_PLACE;
    size_t sent = bytes_of(is_varied ? all.counts[root] : all.count, all.type);
    set_length(j, sent, is_in_place ? sent : bytes_of(own.count, own.type));
    use(j, INPUT, all, ALL_BLOCKS);
    if (is_varied && j->call.input_table) j->tables[INPUT][root].length = j->call.length;
    if (is_in_place) j->call.output = (char *)j->call.input + offset_of(j, j->call.input_table, root);
    else use(j, OUTPUT, own, NO_BLOCK);
}

/* A rank's own block stays where it is. That takes tables, which even blocks get only where they are too long for a segment. */
static void transpose_in_place(job *j, const area *a, int rank) {
    bool keeps_own = a->counts || j->call.length >= LONG_BLOCK;
    shim_stage(j, INPUT, a, keeps_own ? ALL_BUT(rank) : ALL_BLOCKS);
    use(j, OUTPUT, *a, keeps_own ? rank : NO_BLOCK);
    for (enum side side = INPUT; keeps_own && side <= OUTPUT; side++) {
        if (!a->counts) shim_lay_out(j, side, NULL, a->blocks);
        if (j->tables[side]) j->tables[side][rank].length = 0;
    }
}

HOT void transpose(job *j, area sent, area received, ompi_communicator_t *comm) {
    j->call.kind = CORE_ALLTOALL;
    j->call.length = bytes_of(received.count, received.type);
    if (sent.address == MPI_IN_PLACE) return transpose_in_place(j, &received, ompi_comm_rank(comm));
    set_length(j, bytes_of(sent.count, sent.type), j->call.length);
    use(j, INPUT, sent, ALL_BLOCKS);
    use(j, OUTPUT, received, NO_BLOCK);
}

#define SENT const void *from, int from_count, ompi_datatype_t *from_type
#define SENT_VARIED const void *from, const int *from_counts, const int *from_places, ompi_datatype_t *from_type
#define RECEIVED void *into, int into_count, ompi_datatype_t *into_type
#define RECEIVED_VARIED void *into, const int *into_counts, const int *into_places, ompi_datatype_t *into_type

HOT void describe_gather(job *j, SENT, RECEIVED, int root, ompi_communicator_t *comm) {
    gather_at(j, one(from, from_count, from_type), even(into, into_count, into_type, comm), false, root, comm);
}

HOT void describe_gatherv(job *j, SENT, RECEIVED_VARIED, int root, ompi_communicator_t *comm) {
    gather_at(j, one(from, from_count, from_type), varied(into, into_counts, into_places, into_type, comm), true, root, comm);
}

HOT void describe_scatter(job *j, SENT, RECEIVED, int root, ompi_communicator_t *comm) {
    scatter_from(j, even(from, from_count, from_type, comm), one(into, into_count, into_type), false, root, comm);
}

HOT void describe_scatterv(job *j, SENT_VARIED, RECEIVED, int root, ompi_communicator_t *comm) {
    scatter_from(j, varied(from, from_counts, from_places, from_type, comm), one(into, into_count, into_type), true, root, comm);
}

HOT void describe_allgather(job *j, SENT, RECEIVED, ompi_communicator_t *comm) {
    j->call.kind = CORE_ALLGATHER;
    collect(j, one(from, from_count, from_type), even(into, into_count, into_type, comm), ompi_comm_rank(comm));
}

HOT void describe_allgatherv(job *j, SENT, RECEIVED_VARIED, ompi_communicator_t *comm) {
    j->call.kind = CORE_ALLGATHER;
    collect(j, one(from, from_count, from_type), varied(into, into_counts, into_places, into_type, comm), ompi_comm_rank(comm));
}

HOT void describe_alltoall(job *j, SENT, RECEIVED, ompi_communicator_t *comm) {
    transpose(j, even(from, from_count, from_type, comm), even(into, into_count, into_type, comm), comm);
}

HOT void describe_alltoallv(job *j, SENT_VARIED, RECEIVED_VARIED, ompi_communicator_t *comm) {
    transpose(j, varied(from, from_counts, from_places, from_type, comm), varied(into, into_counts, into_places, into_type, comm), comm);
}

/* ---- reductions ---- */

HOT void set_operation(job *j, uint8_t kind, int count, ompi_datatype_t *type, MPI_Op op) {
    j->call.kind = kind, j->call.length = bytes_of(count, type);
    j->call.reduction = shim_core_reduction(op, type);
    if (OPAL_LIKELY(j->call.reduction.operator != CORE_OPERATORS)) return;
    int is_commutative = false;
    PMPI_Op_commutative(op, &is_commutative);
    j->call.reduction = (reduction){CORE_REPLACE, CORE_FOREIGN};
    j->call.reduce = shim_reduce_job, j->call.is_commutative = is_commutative;
    j->call.element = kind != CORE_REDUCE_SCATTER && j->call.length <= LARGEST_UNCUT ? j->call.length : type->super.size;
    j->op = op, j->type = type;
}

/* For a member that gets the result. */
HOT void reduce_into(job *j, const void *from, void *into, int count, ompi_datatype_t *type) {
    use(j, OUTPUT, one(into, count, type), from == MPI_IN_PLACE ? ALL_BLOCKS : NO_BLOCK);
    if (from == MPI_IN_PLACE) j->call.input = j->call.output;
    else use(j, INPUT, one(from, count, type), ALL_BLOCKS);
}

#define OPERANDS const void *from, void *into, int count, ompi_datatype_t *type, MPI_Op op

HOT void describe_reduce(job *j, OPERANDS, int root, ompi_communicator_t *comm) {
    set_operation(j, CORE_REDUCE_TO_ROOT, count, type, op);
    j->call.root = root;
    if (ompi_comm_rank(comm) == root) reduce_into(j, from, into, count, type);
    else use(j, INPUT, one(from, count, type), ALL_BLOCKS);
}

HOT void describe_allreduce(job *j, OPERANDS, ompi_communicator_t *comm) {
    (void)comm;
    set_operation(j, CORE_ALLREDUCE, count, type, op);
    reduce_into(j, from, into, count, type);
}

HOT void reduce_blocks(job *j, area all, void *into, int count, MPI_Op op) {
    set_operation(j, CORE_REDUCE_SCATTER, count, all.type, op);
    if (all.address == MPI_IN_PLACE) all.address = into, shim_stage(j, INPUT, &all, ALL_BLOCKS);
    else use(j, INPUT, all, ALL_BLOCKS);
    use(j, OUTPUT, one(into, count, all.type), NO_BLOCK);
}

HOT void describe_reduce_scatter_block(job *j, OPERANDS, ompi_communicator_t *comm) {
    reduce_blocks(j, even(from, count, type, comm), into, count, op);
}

#define OPERANDS_VARIED const void *from, void *into, const int *counts, ompi_datatype_t *type, MPI_Op op

HOT void describe_reduce_scatter(job *j, OPERANDS_VARIED, ompi_communicator_t *comm) {
    reduce_blocks(j, varied(from, counts, NULL, type, comm), into, counts[ompi_comm_rank(comm)], op);
}

/* ---- the two calls of each ---- */

HOT job *fresh(job *j) {
    j->call = (core_call){0};
    j->error = OMPI_SUCCESS, j->has_memory = false;
    return j;
}

HOT int run(job *j, coll_module *module, ompi_communicator_t *comm) {
    lane *l = &module->blocking;
    if (OPAL_UNLIKELY(!l->core) && can_run(j)) j->error = shim_open_lane(module, l, comm) ?: j->error;
    return end_job(j, can_run(j) ? core_run_collective(l->core, &j->call) : CORE_FAILED);
}

#define SPREAD(...) __VA_ARGS__
#define COLLECTIVE(name, parameters, ...)                                                                                 \
    static int name(SPREAD parameters ompi_communicator_t *comm, mca_coll_base_module_t *module) {                        \
        job j;                                                                                                            \
        describe_##name(fresh(&j), __VA_ARGS__);                                                                          \
        return run(&j, (coll_module *)module, comm);                                                                      \
    }                                                                                                                     \
    static int i##name(SPREAD parameters ompi_communicator_t *comm, ompi_request_t **request, mca_coll_base_module_t *module) { \
        job *j = malloc(sizeof *j);                                                                                       \
        if (!j) return OMPI_ERR_OUT_OF_RESOURCE;                                                                          \
        describe_##name(fresh(j), __VA_ARGS__);                                                                           \
        return shim_begin_job(j, (coll_module *)module, comm, request);                                                   \
    }

#define FROM from, from_count, from_type
#define FROM_VARIED from, from_counts, from_places, from_type
#define INTO into, into_count, into_type
#define INTO_VARIED into, into_counts, into_places, into_type

COLLECTIVE(barrier, (), comm)
COLLECTIVE(bcast, (RECEIVED, int root, ), INTO, root, comm)
COLLECTIVE(gather, (SENT, RECEIVED, int root, ), FROM, INTO, root, comm)
COLLECTIVE(gatherv, (SENT, RECEIVED_VARIED, int root, ), FROM, INTO_VARIED, root, comm)
COLLECTIVE(scatter, (SENT, RECEIVED, int root, ), FROM, INTO, root, comm)
COLLECTIVE(scatterv, (SENT_VARIED, RECEIVED, int root, ), FROM_VARIED, INTO, root, comm)
COLLECTIVE(allgather, (SENT, RECEIVED, ), FROM, INTO, comm)
COLLECTIVE(allgatherv, (SENT, RECEIVED_VARIED, ), FROM, INTO_VARIED, comm)
COLLECTIVE(alltoall, (SENT, RECEIVED, ), FROM, INTO, comm)
COLLECTIVE(alltoallv, (SENT_VARIED, RECEIVED_VARIED, ), FROM_VARIED, INTO_VARIED, comm)
COLLECTIVE(reduce, (OPERANDS, int root, ), from, into, count, type, op, root, comm)
COLLECTIVE(allreduce, (OPERANDS, ), from, into, count, type, op, comm)
COLLECTIVE(reduce_scatter_block, (OPERANDS, ), from, into, count, type, op, comm)
COLLECTIVE(reduce_scatter, (OPERANDS_VARIED, ), from, into, counts, type, op, comm)

/* Evenly spaced blocks are packed straight into the segment, so the ranks pack and unpack at the same time. */
static int bcast_of_any_type(RECEIVED, int root, ompi_communicator_t *comm, mca_coll_base_module_t *module) {
    data d = {into, into_count, into_type};
    core_communicator *core = ((coll_module *)module)->blocking.core;
    core_blocks blocks;
    if (OPAL_LIKELY(is_contiguous(d)) || !core || !core_can_broadcast_packed(core) || is_on_device(d) || !shim_as_blocks(d, &blocks))
        return bcast(INTO, root, comm, module);
    core_mover *mover = ompi_comm_rank(comm) == root ? core_pack_blocks : core_unpack_blocks;
    return error_of(core_broadcast_packed(core, root, length_of(d), mover, &blocks));
}

#define OFFER(name) module->coll_##name = name, module->coll_i##name = i##name

/* The calls that are left out go to the next component. */
void shim_offer_collectives(mca_coll_base_module_t *module) {
    OFFER(barrier);
    module->coll_bcast = bcast_of_any_type, module->coll_ibcast = ibcast;
    OFFER(gather);
    OFFER(gatherv);
    OFFER(scatter);
    OFFER(scatterv);
    OFFER(allgather);
    OFFER(allgatherv);
    OFFER(alltoall);
    OFFER(alltoallv);
    OFFER(reduce);
    OFFER(allreduce);
    OFFER(reduce_scatter_block);
    OFFER(reduce_scatter);
}
