/* --precision. The program is first made float32 throughout, so that rules and fusions see no rounding. The lowered
 * graph is then narrowed, wherever that is safe. */
#ifndef P2B_PRECISION_H
#define P2B_PRECISION_H

#include "exporters/builder/exporter.h"

/* ATen. */
void p2b_widen_program(p2b_exporter *exporter);
/* ONNX. */
void p2b_narrow_model(p2b_exporter *exporter);

/* What the first leaves for the second. */
typedef struct p2b_widening {
    p2b_map *dtypes;       /* by value that was widened: its former p2b_dtype_facts */
    p2b_map *wide_origins; /* of the operators that are to stay in float32 */
} p2b_widening;

#endif
