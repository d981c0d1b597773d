#include "bridge/weights/fill.h"

#include "bridge/base/map.h"
#include "bridge/base/progress.h"
#include "bridge/platform/system.h"
#include "bridge/weights/read.h"
#include "bridge/weights/stream.h"

enum {
    USUAL_THREADS = 4,         /* writes to one file wait for each other, so more gain little */
    CACHED_BYTES = 384 << 10,  /* a tile that is read and written in order stays in a core's cache */
    SHARED_BYTES = 32 << 20,   /* any other takes a read or a write for each column, so it is large */
    LEAST_BYTES = 8 << 20,     /* holds three of the longest rows */
    BYTES_PER_THREAD = 1 << 20 /* less work is not worth starting one */
};

typedef struct {
    p2b_output *output;
    int64_t offset;
} place;

typedef P2B_VECTOR(place) places;

/* A tensor, or all the parts of a tiling. */
typedef struct {
    const p2b_tensor *tensor;
    p2b_tiling *tiling;
} work;

struct p2b_filler {
    p2b_context *ctx;
    p2b_streamer *streamer;
    p2b_map *places; /* by tensor. A tiling that has work is a key too */
    P2B_VECTOR(work) works;
    P2B_VECTOR(p2b_output *) outputs;
    int64_t bytes, room_bytes;

    p2b_semaphore turn; /* to write a large tile. Threads that take turns do not wait for each other piece by piece */
    p2b_semaphore lock; /* for the rest, and the tilings' losses */
    size_t next_work;
    int64_t next_row, unreported_bytes;
    bool is_stopped;
};

typedef struct {
    p2b_filler *filler;
    p2b_context ctx;
    p2b_thread thread;
    bool has_thread, has_turn;
    p2b_status status;
    size_t work;
    int64_t first, rows, written;
} worker;

p2b_filler *p2b_filler_new(p2b_context *ctx)
{
    p2b_filler *filler =
        p2b_duplicate(ctx, &(p2b_filler){ctx, p2b_streamer_new(ctx), p2b_map_new(ctx)}, 1, sizeof *filler);
    p2b_semaphore_open(&filler->turn, 1);
    p2b_semaphore_open(&filler->lock, 1);
    return filler;
}

static void add_work(p2b_filler *filler, const p2b_tensor *tensor)
{
    p2b_tiling *tiling = tensor->kind == P2B_DERIVED ? tensor->recipe.tiling : NULL;
    if (tiling && p2b_map_get_for(filler->places, tiling))
        return;
    tiling = tiling ? tiling : p2b_tiling_of(filler->ctx, tensor, LEAST_BYTES);
    p2b_map_put_for(filler->places, tiling, tiling);
    P2B_PUSH(filler->ctx, filler->works, ((work){tensor, tiling}));
    p2b_visit_blobs(tensor, p2b_zip_locate);
}

static void write_to(void *output, const void *bytes, size_t size)
{
    p2b_output_write(output, bytes, size);
}

void p2b_write_tensor(p2b_filler *filler, const p2b_tensor *tensor, p2b_output *output)
{
    if (!tensor->count || p2b_is_plain_copy(tensor)) {
        p2b_tensor_stream(filler->streamer, tensor, (p2b_sink){write_to, output, output});
        return;
    }
    places *own = p2b_map_get_for(filler->places, tensor);
    if (!own) {
        p2b_map_put_for(filler->places, tensor, own = P2B_NEW(filler->ctx, places, 1));
        add_work(filler, tensor);
    }
    P2B_PUSH(filler->ctx, *own, ((place){output, p2b_output_size(output)}));
    if (!filler->outputs.count || filler->outputs.at[filler->outputs.count - 1] != output)
        P2B_PUSH(filler->ctx, filler->outputs, output);
    filler->bytes += p2b_tensor_bytes(tensor);
    p2b_output_skip(output, p2b_tensor_bytes(tensor));
}

static void put(void *receiver, const p2b_tensor *part, int64_t offset, const void *bytes, size_t size)
{
    worker *w = receiver;
    const places *own = p2b_map_get_for(w->filler->places, part);
    if (!w->has_turn && w->filler->works.at[w->work].tiling->is_scattered) {
        p2b_semaphore_take(&w->filler->turn);
        w->has_turn = true;
    }
    for (size_t i = 0; own && i < own->count; i++) {
        p2b_output_fill(&w->ctx, own->at[i].output, own->at[i].offset + offset, bytes, size);
        w->written += (int64_t)size;
    }
}

static void end_turn(worker *w)
{
    if (w->has_turn)
        p2b_semaphore_give(&w->filler->turn);
    w->has_turn = false;
}

/* Hands in the last tile's results too. Tiles go out in order, so the first that fails is always among those made. */
static bool take_tile(worker *w, p2b_loss loss, int64_t *to_report)
{
    p2b_filler *f = w->filler;
    p2b_semaphore_take(&f->lock);
    f->works.at[w->work].tiling->loss.error += loss.error;
    f->works.at[w->work].tiling->loss.signal += loss.signal;
    f->unreported_bytes += w->written;
    w->written = 0;
    if (to_report) {
        *to_report = f->unreported_bytes;
        f->unreported_bytes = 0;
    }
    bool has_tile = !f->is_stopped && f->next_work < f->works.count;
    if (has_tile) {
        const p2b_tiling *tiling = f->works.at[w->work = f->next_work].tiling;
        w->first = f->next_row;
        w->rows = p2b_tile_rows(tiling, w->first, tiling->is_scattered ? f->room_bytes : CACHED_BYTES);
        f->next_row = (w->first + w->rows) % tiling->rows;
        f->next_work += !f->next_row;
    }
    p2b_semaphore_give(&f->lock);
    return has_tile;
}

/* Progress is told only on the caller's thread. */
static void make_tiles(void *data)
{
    worker *w = data;
    p2b_reader *reader = p2b_reader_new(&w->ctx);
    void *room = p2b_whole_lines(&w->ctx, (size_t)w->filler->room_bytes);
    p2b_loss loss = {0};
    reader->sums_crcs = true;
    for (int64_t done = 0; take_tile(w, loss, w->has_thread ? NULL : &done); done = 0) {
        const p2b_tiling *tiling = w->filler->works.at[w->work].tiling;
        if (done)
            p2b_advance(&w->ctx, done);
        loss = tiling->make(reader, tiling, w->first, w->rows, room, (p2b_tile_sink){put, w});
        end_turn(w);
    }
    p2b_hand_in_crc(&reader->crc);
}

static void *run(void *data)
{
    worker *w = data;
    w->status = p2b_guard(&w->ctx, make_tiles, w);
    end_turn(w);
    p2b_semaphore_take(&w->filler->lock);
    w->filler->is_stopped |= w->status != P2B_OK;
    p2b_semaphore_give(&w->filler->lock);
    return NULL;
}

/* The first worker is the caller's thread. If no other can be started, that one does it all. */
static const worker *run_all(p2b_filler *filler, worker *workers, int count)
{
    const worker *failed = NULL;
    for (int i = 0; i < count; i++) {
        workers[i].filler = filler;
        p2b_context_open(&workers[i].ctx);
        workers[i].ctx.outer = i ? NULL : filler->ctx;
        workers[i].has_thread = i > 0;
        if (i && !p2b_start_thread(&workers[i].thread, run, &workers[i]))
            workers[i].has_thread = false;
    }
    run(workers);
    for (worker *w = workers; w < workers + count; w++) {
        if (w->has_thread)
            p2b_join_thread(w->thread);
        if (w->status && (!failed || w->work < failed->work))
            failed = w;
    }
    return failed;
}

void p2b_fill_in(p2b_filler *filler, int threads)
{
    p2b_context *ctx = filler->ctx;
    if (!filler->works.count)
        return;
    for (size_t i = 0; i < filler->outputs.count; i++)
        p2b_output_flush(filler->outputs.at[i]);
    if (!threads)
        threads = (int)p2b_least(p2b_least(p2b_core_count(), USUAL_THREADS), 1 + filler->bytes / BYTES_PER_THREAD);
    filler->room_bytes = p2b_least(SHARED_BYTES / 2, SHARED_BYTES / threads);
    filler->room_bytes = filler->room_bytes < LEAST_BYTES ? LEAST_BYTES : filler->room_bytes;
    worker *workers = P2B_NEW(ctx, worker, (size_t)threads);
    const worker *first_failed = run_all(filler, workers, threads);
    worker failed = first_failed ? *first_failed : (worker){0};
    for (int i = 0; i < threads; i++)
        p2b_context_close(&workers[i].ctx);
    if (failed.status == P2B_UNSUPPORTED) /* a damaged weight may have any numbers */
        p2b_visit_blobs(filler->works.at[failed.work].tensor, p2b_zip_check);
    if (failed.status)
        p2b_fail(ctx, failed.status, "%s", failed.ctx.message);
    for (size_t i = 0; i < filler->works.count; i++)
        p2b_visit_blobs(filler->works.at[i].tensor, p2b_zip_check);
    p2b_advance(ctx, filler->bytes);
}
