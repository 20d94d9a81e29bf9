/* The buffers of collectives that the core cannot take as they are: tables, packed copies, and the operands of Open MPI's
 * reductions. */
#include "collectives.h"

#include <string.h>

/* From coll_base_functions.h, which needs a header that Open MPI does not install. It ignores the module. */
int mca_coll_base_reduce_local(const void *left, void *right, int count, ompi_datatype_t *type, MPI_Op op,
                               mca_coll_base_module_t *module);

static ptrdiff_t extent_of(const ompi_datatype_t *type) { return type->super.ub - type->super.lb; }

/* ---- tables and copies ---- */

static void begin_memory(job *j) {
    if (j->has_memory) return;
    j->tables[INPUT] = j->tables[OUTPUT] = NULL;
    j->copies[INPUT] = j->copies[OUTPUT] = NULL;
    j->has_memory = true;
}

static void *allocate(job *j, size_t bytes) {
    begin_memory(j);
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) j->error = OMPI_ERR_OUT_OF_RESOURCE;
    return memory;
}

void shim_lay_out(job *j, enum side side, const area *a, int blocks) {
    begin_memory(j);
    core_block *table = blocks <= FEW_BLOCKS ? j->small_tables[side] : allocate(j, blocks * sizeof *table);
    if (!table) return;
    *(side == INPUT ? &j->call.input_table : &j->call.output_table) = j->tables[side] = table;
    if (!a) {
        for (int block = 0; block < blocks; block++) table[block] = (core_block){block * j->call.length, j->call.length};
        return;
    }
    size_t size = a->type->super.size, end = 0;
    for (int block = 0; block < blocks; block++) {
        table[block].offset = a->displacements ? a->displacements[block] * (ptrdiff_t)size : (ptrdiff_t)end;
        end += table[block].length = a->counts[block] * size;
    }
}

static size_t packed_length(const job *j, const area *a, int block) {
    return a->counts ? a->counts[block] * a->type->super.size : j->call.length;
}

/* Moves one block or all of them between the area and its copy. */
static void move_blocks(job *j, const area *a, bool is_packing, char *copy, int only) {
    ptrdiff_t next = 0;
    for (int block = 0; block < a->blocks; block++) {
        int count = a->counts ? a->counts[block] : a->count;
        ptrdiff_t first = a->displacements ? a->displacements[block] : next;
        data d = {(const char *)a->address + first * extent_of(a->type), count, a->type};
        size_t length = packed_length(j, a, block);
        if (only == ALL_BLOCKS || only == block || (only < NO_BLOCK && only != ALL_BUT(block))) shim_move(d, is_packing, copy, length);
        copy += length;
        next += count;
    }
}

void shim_stage(job *j, enum side side, const area *a, int packed) {
    size_t total = 0;
    for (int block = 0; block < a->blocks; block++) total += packed_length(j, a, block);
    area without_gaps = *a;
    without_gaps.displacements = NULL;
    if (a->counts) shim_lay_out(j, side, &without_gaps, a->blocks);
    char *copy = allocate(j, total);
    if (!copy) return;
    j->copies[side] = copy;
    move_blocks(j, a, true, copy, packed);
    if (side == INPUT) j->call.input = copy;
    else j->call.output = copy, j->destination = *a;
}

void shim_unstage(job *j) {
    if (j->copies[OUTPUT] && !j->error) move_blocks(j, &j->destination, false, j->copies[OUTPUT], ALL_BLOCKS);
    for (enum side side = INPUT; side <= OUTPUT; side++) {
        if (j->tables[side] && j->tables[side] != j->small_tables[side]) free(j->tables[side]);
        if (j->copies[side]) free(j->copies[side]);
    }
}

/* ---- reductions ---- */

/* Open MPI's operations overwrite their right operand, and need both laid out as the type says. */
void shim_reduce_job(void *state, const char *left, const char *right, char *into, size_t length) {
    job *j = state;
    ompi_datatype_t *type = j->type;
    if (!length) return;
    int count = length / type->super.size;
    bool is_plain = type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS;
    ptrdiff_t lowest = type->super.true_lb, last = (count - 1) * extent_of(type);
    if (is_plain && into != left) {
        if (into != right) memcpy(into, right, length);
        mca_coll_base_reduce_local(left - lowest, into - lowest, count, type, j->op, NULL);
        return;
    }
    /* An operation may copy whole structures, with the padding after their last field. */
    enum { ALIGNMENT = 64 };
    size_t span = (span_of(type) + labs(last) + 2 * ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    _Alignas(ALIGNMENT) char few[1024];
    char *memory = 2 * span <= sizeof few ? few : aligned_alloc(ALIGNMENT, 2 * span);
    if (!memory) {
        j->error = OMPI_ERR_OUT_OF_RESOURCE;
        return;
    }
    char *result = memory - lowest - (last < 0 ? last : 0);
    const char *operand = is_plain ? left - lowest : result + span;
    if (!is_plain) shim_move((data){operand, count, type}, false, left, length);
    shim_move((data){result, count, type}, false, right, length);
    mca_coll_base_reduce_local(operand, result, count, type, j->op, NULL);
    shim_move((data){result, count, type}, true, into, length);
    if (memory != few) free(memory);
}
