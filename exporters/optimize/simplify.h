/* Rewrites that leave fewer or cheaper nodes, on any runtime. */
#ifndef P2B_OPTIMIZE_SIMPLIFY_H
#define P2B_OPTIMIZE_SIMPLIFY_H

#include "exporters/builder/exporter.h"

void p2b_simplify(p2b_exporter *exporter);

#endif
