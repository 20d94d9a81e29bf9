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
    GIVES(WEFT_ERR_WINDOW, weft_window_unlock(w, window, 0));
    GIVES(WEFT_ERR_ARGUMENT, weft_get(w, window, size, 0, &before, 8));
    GIVES(WEFT_ERR_ARGUMENT, weft_accumulate(w, window, 0, 0, WEFT_OP_BIT_OR, WEFT_TYPE_DOUBLE, &one, NULL, 1));
    OK(weft_window_lock(w, window, 0, WEFT_LOCK_SHARED));
    OK(weft_accumulate(w, window, 0, 0, WEFT_OP_SUM, WEFT_TYPE_UINT64, &one, &ticket, 1));
    OK(weft_window_unlock(w, window, 0));
    OK(weft_put(w, window, next, 8, &next, 8));
    OK(weft_compare_and_swap(w, window, next, 16, 0, 7, &before));
    OK(weft_window_fence(w, window));
    assert(ticket < size && before == 0 && words[1] == me && words[2] == 7);
    OK(weft_get(w, window, 0, 0, &ticket, 8));
    OK(weft_window_flush(w, window, 0));
    assert(ticket == size);
    OK(weft_window_free(w, window));
}

static void collectives(weft_worker *w, uint32_t me, uint32_t size) {
    uint32_t own = me, all[8], back[8], member, last = size - 1;
    size_t lengths[8] = {0};
    weft_group *whole, *reversed;
    assert(size <= 8);
    OK(weft_group_new(w, &whole));
    OK(weft_group_split(w, whole, 0, -(int32_t)me, &reversed));
    OK(weft_group_member(reversed, 0, &member));
    assert(member == last && weft_group_rank(reversed) == last - me && weft_group_size(reversed) == size);
    GIVES(WEFT_ERR_ARGUMENT, weft_broadcast(w, whole, &own, 4, size));
    GIVES(WEFT_ERR_ARGUMENT, weft_allgather(w, whole, &own, NULL, 4));
    GIVES(WEFT_ERR_ARGUMENT, weft_allreduce(w, whole, WEFT_OP_REPLACE, WEFT_TYPE_UINT32, &own, &own, 1));
    OK(weft_gather(w, reversed, &me, me == last ? all : NULL, 4, 0));
    OK(weft_scatter(w, whole, me == last ? all : NULL, &own, 4, last));
    assert(own == last - me);
    OK(weft_allgather(w, whole, &own, all, 4));
    OK(weft_alltoall(w, whole, all, back, 4));
    OK(weft_reduce_scatter(w, whole, WEFT_OP_SUM, WEFT_TYPE_UINT32, all, &own, 1));
    assert(back[last] == last - me && own == size * (last - me));
    OK(weft_allreduce(w, whole, WEFT_OP_MAX, WEFT_TYPE_UINT32, &own, &own, 1));
    OK(weft_reduce(w, whole, WEFT_OP_SUM, WEFT_TYPE_UINT32, &own, me ? NULL : all, 1, 0));
    OK(weft_broadcast(w, whole, all, 4, 0));
    assert(all[0] == size * size * last);
    lengths[last - me] = 4;
    OK(weft_alltoallv(w, whole, &me, lengths, &own, lengths));
    assert(own == last - me);
    OK(weft_group_barrier(w, reversed));
    weft_group_free(reversed), weft_group_free(whole);
}

static void timeouts(weft_worker *w, uint32_t me) {
    weft_request requests[2] = {WEFT_NULL};
    size_t indices[2], found;
    uint32_t got;
    OK(weft_irecv(w, &got, 4, me, 0, 0, &requests[1]));
    GIVES(WEFT_NOT_YET, weft_wait_some(w, requests, 2, 5, indices, &found));
    OK(weft_send(w, &me, 4, me, 0, 0, WEFT_STANDARD));
    OK(weft_wait_some(w, requests, 2, -1, indices, &found));
    OK(weft_wait(w, requests[1], NULL));
    assert(found == 1 && indices[0] == 1 && got == me);
    GIVES(WEFT_ERR_STALE, weft_wait_some(w, requests, 2, 0, indices, &found));
}

static void echo(void *count, uint32_t source, const void *bytes, size_t length, weft_sender *sender) {
    ++*(int *)count;
    if (length) OK(weft_handler_send(sender, bytes, length - 1, source, 9));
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
    collectives(w, me, size);
    timeouts(w, me);
    active_messages(w, (me + 1) % size);
    OK(weft_barrier(w));
    if (me == 0) printf("%u ranks agree\n", size);
    OK(weft_worker_close(w));
}
