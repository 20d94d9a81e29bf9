/* Open MPI's predefined operations and types in the core's terms, and the loops for the types that Rust lacks. */
#include "reductions.h"

#include "ompi/mca/op/op.h"

#include <string.h>

/* From ompi/op/op.h, which needs a header that Open MPI does not install. */
extern int ompi_op_ddt_map[];

enum {
    UNDEFINED = CORE_FOREIGN, HALF, LONG_DOUBLE, HALF_COMPLEX, FLOAT_COMPLEX, DOUBLE_COMPLEX, LONG_DOUBLE_COMPLEX,
    FLOAT_INT, DOUBLE_INT, LONG_INT, INT_INT, SHORT_INT, LONG_DOUBLE_INT, FLOAT_FLOAT, DOUBLE_DOUBLE, LONG_LONG
};

/* ---- names ---- */

static uint8_t by_size(size_t size, uint8_t of_1, uint8_t of_2, uint8_t of_4, uint8_t of_8, uint8_t of_16) {
    return size == 1 ? of_1 : size == 2 ? of_2 : size == 4 ? of_4 : size == 8 ? of_8 : size == 16 ? of_16 : UNDEFINED;
}

#define KIND(name) case OMPI_OP_BASE_TYPE_##name

static __attribute__((noinline)) uint8_t classify(const ompi_datatype_t *type) {
    size_t size = type->super.size;
    switch (ompi_op_ddt_map[type->id]) {
    KIND(INT8_T): KIND(INT16_T): KIND(INT32_T): KIND(INT64_T): KIND(LONG): KIND(LOGICAL):
    KIND(INTEGER): KIND(INTEGER1): KIND(INTEGER2): KIND(INTEGER4): KIND(INTEGER8):
        return by_size(size, CORE_I8, CORE_I16, CORE_I32, CORE_I64, UNDEFINED);
    KIND(UINT8_T): KIND(UINT16_T): KIND(UINT32_T): KIND(UINT64_T): KIND(UNSIGNED_LONG): KIND(BYTE): KIND(BOOL):
        return by_size(size, CORE_U8, CORE_U16, CORE_U32, CORE_U64, UNDEFINED);
    KIND(FLOAT): KIND(DOUBLE): KIND(LONG_DOUBLE): KIND(REAL): KIND(REAL4): KIND(REAL8): KIND(REAL16): KIND(DOUBLE_PRECISION):
        return by_size(size, UNDEFINED, UNDEFINED, CORE_F32, CORE_F64, LONG_DOUBLE);
#if OMPI_MAJOR_VERSION == 5
    KIND(SHORT_FLOAT): return HALF;
    KIND(C_SHORT_FLOAT_COMPLEX): return HALF_COMPLEX;
#endif
    KIND(C_FLOAT_COMPLEX): return FLOAT_COMPLEX;
    KIND(C_DOUBLE_COMPLEX): return DOUBLE_COMPLEX;
    KIND(C_LONG_DOUBLE_COMPLEX): return LONG_DOUBLE_COMPLEX;
    KIND(FLOAT_INT): return FLOAT_INT;
    KIND(DOUBLE_INT): return DOUBLE_INT;
    KIND(LONG_INT): return LONG_INT;
    KIND(SHORT_INT): return SHORT_INT;
    KIND(LONG_DOUBLE_INT): return LONG_DOUBLE_INT;
    KIND(2INT): KIND(2INTEGER): return by_size(size / 2, UNDEFINED, UNDEFINED, INT_INT, LONG_LONG, UNDEFINED);
    KIND(2REAL): KIND(2DOUBLE_PRECISION): return by_size(size / 2, UNDEFINED, UNDEFINED, FLOAT_FLOAT, DOUBLE_DOUBLE, UNDEFINED);
    default: return UNDEFINED;
    }
}

HOT uint8_t element_of(const ompi_datatype_t *type) {
    /* Each is one more than its element, or 0 before its first use. */
    static _Atomic uint8_t known[OMPI_DATATYPE_MAX_PREDEFINED];
    if (OPAL_UNLIKELY(!known[type->id])) known[type->id] = classify(type) + 1;
    return known[type->id] - 1;
}

static bool is_defined(uint8_t operator, uint8_t element) {
    if (element >= CORE_FOREIGN) return shim_reduce(operator, element, NULL, NULL, 0);
    return operator <= (element >= CORE_F32 ? CORE_MAX : CORE_XOR);
}

reduction shim_reduction(MPI_Op op, const ompi_datatype_t *primitive) {
    static const MPI_Op operations[CORE_OPERATORS] = {
        [CORE_SUM] = MPI_SUM,      [CORE_PRODUCT] = MPI_PROD, [CORE_MIN] = MPI_MIN,        [CORE_MAX] = MPI_MAX,
        [CORE_BIT_AND] = MPI_BAND, [CORE_BIT_OR] = MPI_BOR,   [CORE_BIT_XOR] = MPI_BXOR,   [CORE_AND] = MPI_LAND,
        [CORE_OR] = MPI_LOR,       [CORE_XOR] = MPI_LXOR,     [CORE_MIN_LOC] = MPI_MINLOC, [CORE_MAX_LOC] = MPI_MAXLOC,
    };
    uint8_t operator = CORE_SUM;
    while (operator < CORE_OPERATORS && operations[operator] != op) operator++;
    uint8_t element = primitive ? element_of(primitive) : UNDEFINED;
    return (reduction){is_defined(operator, element) ? operator : CORE_OPERATORS, element};
}

reduction shim_core_reduction(MPI_Op op, const ompi_datatype_t *type) {
    bool is_known = ompi_datatype_is_predefined((ompi_datatype_t *)type) && type->id < OMPI_DATATYPE_MAX_PREDEFINED;
    reduction found = shim_reduction(op, is_known ? type : NULL);
    if (found.element < CORE_FOREIGN && found.operator < CORE_MIN_LOC) return found;
    /* Complex numbers add part by part. */
    if (op == MPI_SUM && found.element == FLOAT_COMPLEX) return (reduction){CORE_SUM, CORE_F32};
    if (op == MPI_SUM && found.element == DOUBLE_COMPLEX) return (reduction){CORE_SUM, CORE_F64};
    return (reduction){CORE_OPERATORS, UNDEFINED};
}

/* ---- loops ---- */

/* Runs `step` on each `old` and `new` element, which take `span` bytes and may not be aligned. */
#define FOR_EACH(type, span, step)                         \
    do {                                                   \
        if (length % (span)) return false;                 \
        for (size_t at = 0; at < length; at += (span)) {   \
            type old, new;                                 \
            memcpy(&old, into + at, span);                 \
            memcpy(&new, from + at, span);                 \
            step;                                          \
            memcpy(into + at, &old, span);                 \
        }                                                  \
        return true;                                       \
    } while (0)

#define ARITHMETIC(type)                                                    \
    if (operator == CORE_SUM) FOR_EACH(type, sizeof(type), old += new);     \
    if (operator == CORE_PRODUCT) FOR_EACH(type, sizeof(type), old *= new); \
    return false

#define REAL(type)                                                                       \
    if (operator == CORE_MIN) FOR_EACH(type, sizeof(type), old = old < new ? old : new); \
    if (operator == CORE_MAX) FOR_EACH(type, sizeof(type), old = old > new ? old : new); \
    ARITHMETIC(type)

/* Of equal values, the one with the lower index wins. The padding after the index is no part of an element. */
#define LOCATED(value_type, index_type)                                                                       \
    {                                                                                                         \
        typedef struct { value_type value; index_type index; } pair;                                          \
        if (operator != CORE_MIN_LOC && operator != CORE_MAX_LOC) return false;                               \
        FOR_EACH(pair, offsetof(pair, index) + sizeof(index_type), {                                          \
            bool is_better = operator == CORE_MIN_LOC ? new.value < old.value : new.value > old.value;        \
            if (is_better || (new.value == old.value && new.index < old.index)) {                             \
                old.value = new.value;                                                                        \
                old.index = new.index;                                                                        \
            }                                                                                                 \
        });                                                                                                   \
    }

bool shim_reduce(uint8_t operator, uint8_t element, const unsigned char *from, unsigned char *into, size_t length) {
    switch (element) {
#ifdef __FLT16_MAX__
    case HALF: REAL(_Float16);
    case HALF_COMPLEX: ARITHMETIC(_Float16 _Complex);
#endif
    case LONG_DOUBLE: REAL(long double);
    case FLOAT_COMPLEX: ARITHMETIC(float _Complex);
    case DOUBLE_COMPLEX: ARITHMETIC(double _Complex);
    case LONG_DOUBLE_COMPLEX: ARITHMETIC(long double _Complex);
    case FLOAT_INT: LOCATED(float, int)
    case DOUBLE_INT: LOCATED(double, int)
    case LONG_INT: LOCATED(long, int)
    case INT_INT: LOCATED(int, int)
    case SHORT_INT: LOCATED(short, int)
    case LONG_DOUBLE_INT: LOCATED(long double, int)
    case FLOAT_FLOAT: LOCATED(float, float)
    case DOUBLE_DOUBLE: LOCATED(double, double)
    case LONG_LONG: LOCATED(int64_t, int64_t)
    default: return false;
    }
}
