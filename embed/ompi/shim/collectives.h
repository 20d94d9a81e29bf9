/* What the Rust core offers for collectives, whose other half is ../src/collectives.rs, and what the files of the coll
 * share. */
#ifndef WEFTLINE_OMPI_COLLECTIVES_H
#define WEFTLINE_OMPI_COLLECTIVES_H

#include "datatypes.h"
#include "reductions.h"

#include "ompi/mca/coll/coll.h"

typedef struct core_communicator core_communicator;

enum core_collective {
    CORE_BARRIER, CORE_BROADCAST, CORE_REDUCE_TO_ROOT, CORE_ALLREDUCE, CORE_REDUCE_SCATTER,
    CORE_GATHER, CORE_SCATTER, CORE_ALLGATHER, CORE_ALLTOALL
};

typedef struct {
    uint8_t kind;
    /* It counts where `reduce` is null. */
    reduction reduction;
    bool is_commutative;
    uint32_t root;
    /* The bytes of the vector, or of each block that no table describes. */
    size_t length;
    const void *input;
    void *output;
    const core_block *input_table, *output_table;
    /* Its state is this structure. `into` may be either operand, and `length` is a multiple of `element`. */
    void (*reduce)(void *state, const char *left, const char *right, char *into, size_t length);
    size_t element;
} core_call;

/* It sends nothing. Null if there is no worker. */
core_communicator *core_communicator_new(const uint32_t *peers, uint32_t size, uint32_t rank, uint32_t context, int32_t tag);
void core_communicator_free(core_communicator *communicator);
/* These give a core_code. A communicator has one call at a time, which is tested for as long as it is CORE_PENDING. */
uint32_t core_run_collective(core_communicator *communicator, const core_call *call);
uint32_t core_start_collective(core_communicator *communicator, const core_call *call);
uint32_t core_test_collective(core_communicator *communicator);
/* A blocking broadcast that needs no packed copy. The mover must move exactly the bytes that it is asked for. */
bool core_can_broadcast_packed(const core_communicator *communicator);
uint32_t core_broadcast_packed(core_communicator *communicator, uint32_t root, size_t length, core_mover *mover, void *state);

/* ---- the shim's own ---- */

/* A user's buffer: `blocks` of `count` elements each, or else of `counts` at `displacements`. Blocks that have no
 * displacements follow each other. */
typedef struct {
    const void *address;
    ompi_datatype_t *type;
    int blocks, count;
    const int *counts, *displacements;
} area;

/* A table of up to this many blocks is part of its job. */
enum { FEW_BLOCKS = 16 };

/* One call, from its arguments to its end. */
typedef struct job {
    core_call call;
    int error;
    /* Whether any of the memory below is in use. */
    bool has_memory;
    core_block *tables[2], small_tables[2][FEW_BLOCKS];
    char *copies[2];
    /* Where the copy of the output is unpacked, if there is one. */
    area destination;
    /* For `call.reduce`. */
    MPI_Op op;
    ompi_datatype_t *type;
    /* For one that does not block. */
    ompi_request_t *request;
    struct job *next;
} job;

/* A communicator's calls of one sort, blocking or not. */
typedef struct lane {
    /* Null until its first call. */
    core_communicator *core;
    /* Those that do not block. The first has started. */
    job *first, *last;
    struct lane *next_busy;
} lane;

/* MPI_Comm_idup calls MPI_Iallreduce at moments of its own, in no order with the user's blocking calls. So the two sorts
 * stay apart. */
typedef struct {
    mca_coll_base_module_t base;
    /* Open MPI's structure has grown within a series. */
    void *room[32];
    lane blocking, nonblocking;
} coll_module;

/* coll.c */
int shim_open_lane(coll_module *module, lane *which, ompi_communicator_t *comm);

/* coll_calls.c */
void shim_offer_collectives(mca_coll_base_module_t *module);

/* coll_buffers.c */
enum side { INPUT, OUTPUT };
/* Makes a table for one side of the call. If `a` is null, each block has `call.length` bytes. */
void shim_lay_out(job *j, enum side side, const area *a, int blocks);
/* Gives that side of the call a packed copy of the area, with `call.length` bytes for each block that has no count of its
 * own. It packs no block, or all, or one, or all but one. */
enum { NO_BLOCK = -2, ALL_BLOCKS = -1 };
#define ALL_BUT(block) (NO_BLOCK - 1 - (block))
void shim_stage(job *j, enum side side, const area *a, int packed);
/* Unpacks the output after a success, and frees the job's memory. */
void shim_unstage(job *j);
void shim_reduce_job(void *state, const char *left, const char *right, char *into, size_t length);

/* A member whose buffer is too short still takes part, so that the others do not wait for it. */
HOT bool can_run(const job *j) { return OPAL_LIKELY(!j->error) || j->error == MPI_ERR_TRUNCATE; }

/* Gives the job's MPI error code. */
HOT int end_job(job *j, uint32_t code) {
    if (OPAL_LIKELY(!j->error)) j->error = error_of(code);
    if (OPAL_UNLIKELY(j->has_memory)) shim_unstage(j);
    return j->error;
}

/* coll_requests.c */
/* Takes over a job from malloc. */
int shim_begin_job(job *j, coll_module *module, ompi_communicator_t *comm, ompi_request_t **request);
void shim_stop_jobs(void);

#endif
