/* Open MPI's predefined operations and types in the core's terms. */
#ifndef WEFTLINE_OMPI_REDUCTIONS_H
#define WEFTLINE_OMPI_REDUCTIONS_H

#include "shim.h"

enum core_operator {
    CORE_REPLACE, CORE_SUM, CORE_PRODUCT, CORE_MIN, CORE_MAX, CORE_BIT_AND, CORE_BIT_OR, CORE_BIT_XOR,
    CORE_AND, CORE_OR, CORE_XOR, CORE_MIN_LOC, CORE_MAX_LOC, CORE_OPERATORS
};
/* From CORE_FOREIGN on, the core leaves the arithmetic to the shim. */
enum core_element { CORE_I8, CORE_I16, CORE_I32, CORE_I64, CORE_U8, CORE_U16, CORE_U32, CORE_U64, CORE_F32, CORE_F64, CORE_FOREIGN };

typedef struct {
    uint8_t operator, element;
} reduction;
/* The operator is CORE_OPERATORS if the operation is not defined on that predefined type. */
reduction shim_reduction(MPI_Op op, const ompi_datatype_t *primitive);
/* The same for any type, and CORE_OPERATORS too unless the core has the loop. */
reduction shim_core_reduction(MPI_Op op, const ompi_datatype_t *type);
bool shim_reduce(uint8_t operator, uint8_t element, const unsigned char *from, unsigned char *into, size_t length);

#endif
