#include "bridge/formats/pt2/identifiers.h"

#include <string.h>

#include "bridge/base/names.h"
#include "bridge/base/unicode.h"

#define LETTERS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD_CHARACTERS LETTERS "0123456789"

enum {
    MOST_PARTS = 64 /* each is a module inside another */
};

static const char KEYWORDS[] =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try "
    "while with yield";

/* What generated code refers to. */
static const char GLOBALS[] = "self torch pytree fx_pytree getattr inf nan math math_inf device operator NoneType";

/* Without those that end in Error or Warning. */
static const char BUILT_INS[] =
    "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod compile complex "
    "copyright credits delattr dict dir display divmod enumerate eval exec exit filter float format frozenset "
    "get_ipython globals hasattr hash help hex id input int isinstance issubclass iter len license list locals map max "
    "memoryview min next object oct open ord pow print property quit range repr reversed round set setattr slice "
    "sorted staticmethod str sum super tuple type vars zip _ BaseException BaseExceptionGroup Ellipsis Exception "
    "ExceptionGroup GeneratorExit KeyboardInterrupt NotImplemented StopAsyncIteration StopIteration SystemExit";

static const char MODULE_ATTRIBUTES[] =
    "T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches "
    "eval "
    "extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict modules "
    "mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook "
    "register_buffer "
    "register_forward_hook register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook "
    "register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module register_parameter "
    "register_state_dict_post_hook register_state_dict_pre_hook requires_grad_ set_extra_state set_submodule "
    "share_memory state_dict to to_empty train training type xpu zero_grad _apply _backward_hooks _backward_pre_hooks "
    "_buffers _call_impl _compiled_call_impl _forward_hooks _forward_hooks_always_called _forward_hooks_with_kwargs "
    "_forward_pre_hooks _forward_pre_hooks_with_kwargs _get_backward_hooks _get_backward_pre_hooks _get_name "
    "_is_full_backward_hook _load_from_state_dict _load_state_dict_post_hooks _load_state_dict_pre_hooks "
    "_maybe_warn_non_full_backward_hook _modules _named_members _non_persistent_buffers_set _parameters "
    "_register_load_state_dict_pre_hook _register_state_dict_hook _replicate_for_data_parallel _save_to_state_dict "
    "_slow_forward _state_dict_hooks _state_dict_pre_hooks _version _wrapped_call_impl "
    "___needs_generation_tag_patch smart_apply"; /* Dynamo and transformers add these once they have run */

/* Those that the outermost module has besides. */
static const char GRAPH_ATTRIBUTES[] =
    "add_submodule code delete_all_unused_submodules delete_submodule graph meta print_readable range_constraints "
    "recompile shape_env to_folder validate_inputs _boxed_call _code _create_node_hooks _deepcopy_hooks _deepcopy_init "
    "_erase_node_hooks _graph _guards_fn _in_spec _lineno_map _out_spec _prologue_start _recompile_submodules "
    "_register_create_node_hook _register_deepcopy_hook _register_erase_node_hook _register_replace_node_hook "
    "_replace_hooks _set_replace_hook _tracer_cls _tracer_extras _unregister_create_node_hook "
    "_unregister_deepcopy_hook "
    "_unregister_erase_node_hook _unregister_replace_node_hook _wrapped_call";

bool p2b_is_quotable(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || strchr("'\\", *text))
            return false;
    return true;
}

void p2b_require_utf8(p2b_context *ctx, const char *name)
{
    if (!p2b_is_utf8(name))
        p2b_fail(ctx, P2B_INVALID, "the name that starts `%.*s` is not UTF-8", (int)strspn(name, WORD_CHARACTERS "./"),
                 name);
}

/* Python normalises identifiers, which would turn a ligature into another key. It leaves these letters alone. */
static bool is_stable_letter(int32_t code)
{
    static const int32_t RANGES[][2] = {
        {0xc0, 0xd6},     {0xd8, 0xf6},     {0xf8, 0x131},    {0x134, 0x13e},   {0x141, 0x148}, {0x14a, 0x17e},
        {0x391, 0x3a1},   {0x3a3, 0x3ce},   {0x400, 0x481},   {0x5d0, 0x5ea},   {0x620, 0x64a}, {0x3041, 0x3096},
        {0x30a1, 0x30fa}, {0x30fc, 0x30fe}, {0x4e00, 0x9fa5}, {0xac00, 0xd7a3},
    };
    for (size_t i = 0; i < P2B_COUNT(RANGES); i++)
        if (code >= RANGES[i][0] && code <= RANGES[i][1])
            return true;
    return false;
}

/* With `_` for each character that a key or an identifier cannot have. */
static const char *cleaned(p2b_context *ctx, const char *name, bool is_key)
{
    p2b_buffer text = {0};
    p2b_append_bytes(ctx, &text, "", 0);
    for (const char *at = name, *start = at; *at; start = at) {
        int32_t code = p2b_next_character(&at);
        bool is_fit = code >= ' ' && code < 0x7f
                          ? (is_key ? !strchr("\"\\", code) : strchr(WORD_CHARACTERS, code) != NULL)
                          : is_stable_letter(code);
        p2b_append_bytes(ctx, &text, is_fit ? start : "_", is_fit ? (size_t)(at - start) : 1);
    }
    return text.at;
}

static bool is_one_of(const char *words, const char *name)
{
    return !strchr(name, ' ') && p2b_has_word(words, name);
}

static bool is_reserved_identifier(const char *name)
{
    return is_one_of(KEYWORDS, name) || is_one_of(GLOBALS, name);
}

bool p2b_is_identifier(const char *name)
{
    for (const char *at = name; *at;) {
        int32_t code = p2b_next_character(&at);
        if (!is_stable_letter(code) && !(code > 0 && code < 0x7f && strchr(WORD_CHARACTERS, code)))
            return false;
    }
    return *name && !strchr("0123456789", *name) && !p2b_after(name, "__") && !is_reserved_identifier(name);
}

const char *p2b_identifier_like(p2b_context *ctx, const char *name)
{
    name = cleaned(ctx, name, false);
    return p2b_is_identifier(name) ? name : p2b_format(ctx, is_reserved_identifier(name) ? "%s_" : "input_%s", name);
}

const char *p2b_ascii_name(p2b_context *ctx, const char *name)
{
    p2b_buffer text = {0};
    p2b_append_bytes(ctx, &text, "", 0);
    while (*name) {
        size_t length = strspn(name, WORD_CHARACTERS);
        p2b_append_bytes(ctx, &text, length ? name : "_", length ? length : 1);
        name += length ? length : strcspn(name, WORD_CHARACTERS);
    }
    return text.at;
}

/* Without a final _N. */
static const char *stem_of(p2b_context *ctx, const char *name)
{
    const char *last = strrchr(name, '_');
    bool is_numbered = last && last != name && last[1] && !last[1 + strspn(last + 1, "0123456789")];
    return is_numbered ? p2b_substring(ctx, name, (size_t)(last - name)) : name;
}

static bool is_renamed_by_pytorch(p2b_context *ctx, const char *name)
{
    return is_one_of(BUILT_INS, name) || p2b_ends_with(name, "Error") || p2b_ends_with(name, "Warning") ||
           !p2b_same_text(name, p2b_ascii_name(ctx, name));
}

/* For an input called `input`, generated code starts with `input_1 = input`, and so loses a real input_1. */
void p2b_separate_inputs(p2b_context *ctx, p2b_strings names)
{
    p2b_map *taken = p2b_map_new(ctx), *stems = p2b_map_new(ctx);
    for (size_t i = 0; i < names.count; i++)
        p2b_claim_name(ctx, taken, names.at[i]);
    for (size_t i = 0; i < names.count; i++) {
        while (p2b_map_get(stems, stem_of(ctx, names.at[i])))
            names.at[i] = p2b_unique_name(ctx, taken, p2b_format(ctx, "%sx", names.at[i]));
        if (is_renamed_by_pytorch(ctx, names.at[i]))
            p2b_map_put(stems, stem_of(ctx, p2b_ascii_name(ctx, names.at[i])), names.at[i]);
    }
}

static const char *legal_part(p2b_context *ctx, const char *part, bool is_first)
{
    part = cleaned(ctx, part, true);
    if (p2b_after(part, "__") && p2b_ends_with(part, "__"))
        return p2b_format(ctx, "x%s", part);
    bool is_taken = is_one_of(KEYWORDS, part) || is_one_of(MODULE_ATTRIBUTES, part) ||
                    (is_first && is_one_of(GRAPH_ATTRIBUTES, part));
    return is_taken || !*part ? p2b_format(ctx, "%s_", part) : part;
}

static const char *flattened(p2b_context *ctx, const char *key)
{
    char *flat = p2b_format(ctx, "%s", key);
    for (char *dot = flat; (dot = strchr(dot, '.'));)
        *dot = '_';
    return legal_part(ctx, flat, true);
}

static const char *legal_alone(p2b_context *ctx, const char *key)
{
    p2b_strings parts = p2b_split(ctx, key, '.');
    p2b_buffer legal = {0};
    if (!parts.count || parts.count > MOST_PARTS)
        return flattened(ctx, key);
    for (size_t i = 0; i < parts.count; i++)
        p2b_append(ctx, &legal, "%s%s", i ? "." : "", legal_part(ctx, parts.at[i], i == 0));
    return legal.at;
}

/* `taken` has the keys and the modules that they lie in; `modules` only the latter. A key cannot be both. */
static bool claim_key(p2b_context *ctx, p2b_map *taken, p2b_map *modules, const char *key)
{
    for (const char *dot = key; (dot = strchr(dot, '.')); dot++)
        if (p2b_map_find(taken, key, (size_t)(dot - key)) && !p2b_map_find(modules, key, (size_t)(dot - key)))
            return false;
    if (!p2b_claim_name(ctx, taken, key))
        return false;
    for (const char *dot = key; (dot = strchr(dot, '.')); dot++)
        if (!p2b_map_find(modules, key, (size_t)(dot - key))) {
            const char *module = p2b_substring(ctx, key, (size_t)(dot - key));
            p2b_claim_name(ctx, taken, module);
            p2b_map_put(modules, module, module);
        }
    return true;
}

void p2b_legalize_keys(p2b_context *ctx, p2b_strings keys)
{
    p2b_map *taken = p2b_map_new(ctx), *modules = p2b_map_new(ctx);
    const char **changed = P2B_NEW(ctx, const char *, keys.count);
    for (size_t i = 0; i < keys.count; i++) {
        const char *legal = legal_alone(ctx, keys.at[i]);
        changed[i] = p2b_same_text(legal, keys.at[i]) && claim_key(ctx, taken, modules, legal) ? NULL : legal;
    }
    for (size_t i = 0; i < keys.count; i++)
        if (changed[i])
            keys.at[i] = claim_key(ctx, taken, modules, changed[i])
                             ? changed[i]
                             : p2b_unique_name(ctx, taken, flattened(ctx, changed[i]));
}
