/* Rewrites that help on any runtime. */
#ifndef P2B_OPTIMIZE_H
#define P2B_OPTIMIZE_H

#include "exporters/builder/exporter.h"

/* Peepholes, for every export. */
void p2b_simplify(p2b_exporter *exporter);
/* Finds formulas that ONNX has an operator for. No weight changes. */
void p2b_fuse(p2b_exporter *exporter);
/* What only --optimize does, short of deriving the weights. */
void p2b_optimize(p2b_exporter *exporter);

#endif
