/* The C API's calls that all ranks make together, on any number of ranks that join through their launcher. */
#include <assert.h>
#include <stdio.h>
#include <weftline.h>

#define GIVES(code, call) assert((call) == (code) || !fprintf(stderr, "%s\n", weft_last_error()))
#define OK(call) GIVES(WEFT_OK, call)

static void windows(weft_worker *w, uint32_t me, uint32_t size) {
    uint64_t own[3] = {0}, one = 1, ticket, before, *words = me % 2 ? own : NULL, next = (me + 1) % size;
    weft_window *window;
    OK(weft_window_new(w, (void **)&words, sizeof own, &window));
    GIVES(WEFT_ERR_WINDOW, weft_put(w, window, 0, 17, &one, 8));
    GIVES(WEFT_ERR_WINDOW, weft_unlock(w, window, 0));
    GIVES(WEFT_ERR_ARGUMENT, weft_get(w, window, size, 0, &before, 8));
    GIVES(WEFT_ERR_ARGUMENT, weft_accumulate(w, window, 0, 0, WEFT_BIT_OR, WEFT_DOUBLE, &one, NULL, 1));
    OK(weft_lock(w, window, 0, WEFT_SHARED));
    OK(weft_accumulate(w, window, 0, 0, WEFT_SUM, WEFT_UINT64, &one, &ticket, 1));
    OK(weft_unlock(w, window, 0));
    OK(weft_put(w, window, next, 8, &next, 8));
    OK(weft_compare_and_swap(w, window, next, 16, 0, 7, &before));
    OK(weft_fence(w, window));
    assert(ticket < size && before == 0 && words[1] == me && words[2] == 7);
    OK(weft_get(w, window, 0, 0, &ticket, 8));
    OK(weft_flush(w, window, 0));
    assert(ticket == size);
    OK(weft_window_free(w, window));
}

static void echo(void *count, uint32_t source, const void *bytes, size_t length, weft_sender *sender) {
    ++*(int *)count;
    if (length) OK(weft_reply(sender, bytes, length - 1, source, 9));
}

static void active_messages(weft_worker *w, uint32_t next) {
    static int count;
    OK(weft_send_active(w, "abc", 3, next, 9));
    OK(weft_set_handler(w, 9, echo, &count));
    while (count < 4) assert(weft_progress(w) >= 0);
}

int main(void) {
    weft_worker *w;
    OK(weft_join(NULL, &w));
    uint32_t me = weft_rank(w), size = weft_size(w);
    windows(w, me, size);
    active_messages(w, (me + 1) % size);
    OK(weft_barrier(w));
    if (me == 0) printf("%u ranks agree\n", size);
    OK(weft_worker_close(w));
}
