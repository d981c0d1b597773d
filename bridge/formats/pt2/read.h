#ifndef P2B_PT2_READ_H
#define P2B_PT2_READ_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/ir/module.h"
#include "bridge/options.h"

/* Reads an archive of PyTorch 2.9 or later. Weights stay in `file`. Unknown operators are noted as refusals. */

/* The program's JSON is as large as the graph, so it is freed unless the archive has it loaded already. */
p2b_module *p2b_read_archive(const p2b_archive *archive);
/* The same, with the weights that the options give, if they do. */
p2b_module *p2b_read_with_state(p2b_archive *archive, const p2b_options *options);
p2b_module *p2b_read_archive_as_saved(const p2b_archive *archive);
void p2b_check_schema_version(p2b_context *ctx, p2b_span version);

#endif
