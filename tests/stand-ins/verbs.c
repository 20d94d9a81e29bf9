/* A strict layer over libibverbs, which imposes a named adapter's limits on a software device.
 *
 * The facts are from rdma-core 56 and Linux 6.12. On both adapters, a queue's places are free only once a completion for
 * them or a later request has been polled (mlx5: providers/mlx5/cq.c), an overrun completion queue is lost for good
 * (ibv_poll_cq(3)), and an object with children cannot be destroyed (drivers/infiniband/core/verbs.c). */
#include "strict.h"

#include <infiniband/verbs.h>

#undef ibv_reg_mr

static const struct {
    const char *name;
    int queue_pairs, requests, completions, shared_receives, reads;
    /* What a request for 1 to 128 bytes inline is granted. */
    unsigned inline_bytes;
} devices[] = {
    /* ConnectX. The limits are what ibv_devinfo shows there. Inline: mlx5_calc_sq_size in providers/mlx5/verbs.c. */
    {"mlx5", 131072, 32768, 4194303, 32767, 16, 188},
    /* Omni-Path. The limits: hw/hfi1/verbs.c. Inline: rvt_create_qp in sw/rdmavt/qp.c succeeds, and grants 0. */
    {"hfi1", 32768, 16383, 0x2FFFFF, 0x1FFFF, 16, 0},
    /* No real one: a few ranks reach the limits that thousands do on those. */
    {"small", 4, 64, 128, 64, 1, 64},
};
CHOOSE_DEVICE

enum { MOST_OBJECTS = 4096, LONGEST_QUEUE = 128 };

typedef struct {
    struct ibv_qp *qp;
    struct ibv_qp_cap granted;
    enum ibv_qp_state state;
    /* The sends whose places are taken, from `first` on. */
    struct {
        uint64_t id;
        uint32_t key;
        bool has_key;
    } sends[LONGEST_QUEUE];
    unsigned first, count;
} pair;

/* A queue of completions or of receives. */
typedef struct {
    void *object;
    int size, used;
} queue;

typedef struct {
    struct ibv_mr *mr;
    int access;
} region;

static pair *pairs[MOST_OBJECTS];
static queue queues[MOST_OBJECTS];
static region regions[MOST_OBJECTS];
static size_t pairs_end, queues_end, regions_end;
static struct ibv_context_ops real;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long sends_checked, pairs_made;

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCKED __attribute__((cleanup(unlock))) pthread_mutex_t *held = (pthread_mutex_lock(&lock), &lock)

/* The first entry that meets a condition on `i`. If there is none, the table grows by an empty one. */
#define FIND(table, condition)                          \
    ({                                                  \
        size_t i = 0;                                   \
        while (i < table##_end && !(condition)) i++;    \
        RULE(i < MOST_OBJECTS - 1, "too many objects"); \
        &table[i];                                      \
    })
#define ADD(table, is_free) ({ __auto_type entry = FIND(table, is_free); table##_end += entry == &table[table##_end]; entry; })

static pair **pair_of(struct ibv_qp *qp) { return FIND(pairs, pairs[i] && pairs[i]->qp == qp); }

static queue *queue_of(void *object) { return FIND(queues, queues[i].object == object); }

static void check_memory(const struct ibv_sge *piece, int access) {
    region *r = FIND(regions, regions[i].mr && regions[i].mr->lkey == piece->lkey);
    RULE(r->mr && covers((uintptr_t)r->mr->addr, r->mr->length, piece->addr, piece->length), "memory is used unregistered");
    RULE((r->access & access) == access, "memory is written without the right to");
}

static void take_place(void *object, const char *what) {
    queue *q = queue_of(object);
    RULE(++q->used <= q->size, "a %s of %d is overrun", what, q->size);
}

/* When a port fails, every request ends in a completion, signalled or not. */
static void check_completions(struct ibv_cq *cq) {
    int pending = 0;
    struct ibv_srq *shared = NULL;
    for (size_t i = 0; i < pairs_end; i++) {
        if (!pairs[i] || pairs[i]->qp->send_cq != cq) continue;
        pending += pairs[i]->count;
        shared = pairs[i]->qp->srq;
    }
    pending += shared ? queue_of(shared)->size : 0;
    RULE(pending <= queue_of(cq)->size, "a completion queue of %d could be overrun", queue_of(cq)->size);
}

/* ---- the data path ---- */

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad) {
    LOCKED;
    pair *p = *pair_of(qp);
    RULE(p->state >= IBV_QPS_RTS, "a send is posted before the pair is ready");
    for (struct ibv_send_wr *send = chain; send; send = send->next, sends_checked++) {
        bool is_inline = send->send_flags & IBV_SEND_INLINE;
        uint32_t length = send->num_sge ? send->sg_list->length : 0;
        RULE(send->num_sge <= (int)p->granted.max_send_sge, "a send has too many pieces");
        RULE(!is_inline || (length <= p->granted.max_inline_data && device->inline_bytes), "an inline send is beyond the grant");
        RULE(p->count < p->granted.max_send_wr, "a send queue of %u is overrun", p->count);
        if (!is_inline && length) check_memory(send->sg_list, send->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
        __auto_type entry = &p->sends[(p->first + p->count++) % LONGEST_QUEUE];
        entry->id = send->wr_id, entry->has_key = !is_inline && length, entry->key = length ? send->sg_list->lkey : 0;
    }
    check_completions(qp->send_cq);
    return real.post_send(qp, chain, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad) {
    LOCKED;
    for (struct ibv_recv_wr *receive = chain; receive; receive = receive->next) {
        check_memory(receive->sg_list, IBV_ACCESS_LOCAL_WRITE);
        take_place(qp, "receive queue");
    }
    return real.post_recv(qp, chain, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad) {
    LOCKED;
    for (struct ibv_recv_wr *receive = chain; receive; receive = receive->next) {
        check_memory(receive->sg_list, IBV_ACCESS_LOCAL_WRITE);
        take_place(srq, "shared receive queue");
    }
    return real.post_srq_recv(srq, chain, bad);
}

/* A failed completion has no opcode, so a send is known by its id. A queue's context is set to its pairs' shared queue. */
static void complete(struct ibv_cq *cq, const struct ibv_wc *done) {
    pair *p = *FIND(pairs, pairs[i] && pairs[i]->qp->qp_num == done->qp_num && pairs[i]->qp->send_cq == cq);
    for (unsigned i = 0; p && i < p->count; i++) {
        if (p->sends[(p->first + i) % LONGEST_QUEUE].id != done->wr_id) continue;
        p->first += i + 1, p->count -= i + 1;
        return;
    }
    void *receives = !p ? cq->cq_context : p->qp->srq ? (void *)p->qp->srq : (void *)p->qp;
    if (receives) queue_of(receives)->used--;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *done) {
    LOCKED;
    int count = real.poll_cq(cq, most, done);
    for (int i = 0; i < count; i++) complete(cq, &done[i]);
    return count;
}

/* ---- making objects ---- */

struct ibv_context *ibv_open_device(struct ibv_device *listed) {
    struct ibv_context *context = REAL(ibv_open_device)(listed);
    if (!context) return NULL;
    real = context->ops;
    context->ops.post_send = post_send, context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv, context->ops.poll_cq = poll_cq;
    return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    int error = REAL(ibv_query_device)(context, limits);
    limits->max_qp = device->queue_pairs;
    limits->max_qp_wr = LEAST(limits->max_qp_wr, device->requests);
    limits->max_cqe = LEAST(limits->max_cqe, device->completions);
    limits->max_srq_wr = LEAST(limits->max_srq_wr, device->shared_receives);
    limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = device->reads;
    return error;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t length, int access) {
    struct ibv_mr *mr = REAL(ibv_reg_mr)(domain, start, length, access);
    LOCKED;
    if (mr) *ADD(regions, !regions[i].mr) = (region){mr, access};
    return mr;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own, struct ibv_comp_channel *channel, int vector) {
    RULE(size <= device->completions, "a completion queue is larger than the device allows");
    struct ibv_cq *cq = REAL(ibv_create_cq)(context, size, own, channel, vector);
    LOCKED;
    if (cq) *ADD(queues, !queues[i].object) = (queue){cq, size, 0};
    return cq;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted) {
    int size = wanted->attr.max_wr;
    RULE(size <= device->shared_receives, "a shared receive queue is larger than the device allows");
    struct ibv_srq *srq = REAL(ibv_create_srq)(domain, wanted);
    LOCKED;
    if (srq) *ADD(queues, !queues[i].object) = (queue){srq, size, 0};
    return srq;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
    LOCKED;
    int connections = wanted->qp_type == IBV_QPT_RC;
    for (size_t i = 0; i < pairs_end; i++) connections += pairs[i] && pairs[i]->qp->qp_type == IBV_QPT_RC;
    RULE(connections <= device->queue_pairs, "there are more queue pairs than the device has");
    RULE(wanted->cap.max_send_wr <= (unsigned)LEAST(device->requests, LONGEST_QUEUE), "a send queue is too long");
    wanted->cap.max_inline_data = device->inline_bytes;
    struct ibv_qp_cap granted = wanted->cap;
    struct ibv_qp *qp = REAL(ibv_create_qp)(domain, wanted);
    if (!qp) return NULL;
    pair *p = *ADD(pairs, !pairs[i]) = calloc(1, sizeof *p);
    p->qp = qp, p->granted = wanted->cap = granted;
    *ADD(queues, !queues[i].object) = (queue){qp, granted.max_recv_wr, 0};
    if (wanted->srq) wanted->recv_cq->cq_context = wanted->srq, pairs_made++;
    return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask) {
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC) RULE(to->max_rd_atomic <= device->reads, "too many reads may be under way");
    if (mask & IBV_QP_MAX_DEST_RD_ATOMIC) RULE(to->max_dest_rd_atomic <= device->reads, "too many reads may come");
    if (mask & IBV_QP_AV)
        NOTE("path: level %d, class %d, mtu %d, pause %d\n", to->ah_attr.sl, to->ah_attr.grh.traffic_class, 128 << to->path_mtu,
             to->min_rnr_timer);
    if (mask & IBV_QP_RETRY_CNT) NOTE("retries: %d and %d, timeout %d\n", to->retry_cnt, to->rnr_retry, to->timeout);
    LOCKED;
    (*pair_of(qp))->state = to->qp_state;
    return REAL(ibv_modify_qp)(qp, to, mask);
}

/* ---- destroying them ---- */

#define DESTROY(function, object) RULE(!REAL(function)(object), #function " comes before that of something made from it")

int ibv_dereg_mr(struct ibv_mr *mr) {
    LOCKED;
    for (size_t i = 0; i < pairs_end; i++) {
        for (unsigned send = 0; pairs[i] && send < pairs[i]->count; send++) {
            __auto_type entry = &pairs[i]->sends[(pairs[i]->first + send) % LONGEST_QUEUE];
            RULE(!entry->has_key || entry->key != mr->lkey, "memory is deregistered while a request has it");
        }
    }
    FIND(regions, regions[i].mr == mr)->mr = NULL;
    DESTROY(ibv_dereg_mr, mr);
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    LOCKED;
    pair **p = pair_of(qp);
    free(*p);
    *p = queue_of(qp)->object = NULL;
    DESTROY(ibv_destroy_qp, qp);
    return 0;
}

#define DESTROYER(function, type)         \
    int function(struct type *object) {   \
        LOCKED;                           \
        queue_of(object)->object = NULL;  \
        DESTROY(function, object);        \
        return 0;                         \
    }
DESTROYER(ibv_destroy_cq, ibv_cq)
DESTROYER(ibv_destroy_srq, ibv_srq)
DESTROYER(ibv_destroy_comp_channel, ibv_comp_channel)
DESTROYER(ibv_dealloc_pd, ibv_pd)

__attribute__((destructor)) static void sum_up(void) {
    if (sends_checked) NOTE("%s: %lu sends checked, %lu connections\n", device->name, sends_checked, pairs_made);
}
