/* The names in an exported model. */
#ifndef P2B_NAMES_NAMES_H
#define P2B_NAMES_NAMES_H

#include "exporters/builder/exporter.h"

/* Gives each value its name in the file, and each output a value of its own. State keeps its keys. */
void p2b_name_values(p2b_exporter *exporter);

/* Applies --dim-name, once the inputs have their names. */
void p2b_name_sizes(p2b_module *module, const p2b_options *options);

#endif
