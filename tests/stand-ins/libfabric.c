/* A strict layer over libfabric, which presents its tcp provider on loopback as a named adapter's, with that one's limits
 * and manners.
 *
 * The facts are from libfabric 2.1, and the paths are under its prov/. A domain of FI_THREAD_DOMAIN takes one call at a time
 * (fi_domain(3)), and an operation keeps its context until it ends (fi_getinfo(3)). */
#include "strict.h"

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <stdatomic.h>

static const struct {
    const char *name, *fabric, *domains[4];
    /* The bits of mr_mode that it needs, and those that it takes if they are offered. */
    int needed_modes, optional_modes;
    size_t key_bytes, inject, queue, pieces;
    uint64_t tags;
    uint32_t least_version;
    bool has_vectors, needs_event_queue;
} devices[] = {
    /* EFA: efa/src/efa_prov_info.c and efa_user_info.c. Below version 1.18 it emulates reads
     * (efa_rdm_get_use_device_rdma), and with no event queue it aborts (efa_base_ep_write_eq_error). The queue's length
     * depends on the adapter, and is a guess here. */
    {"efa", "efa", {"rdmap0s6-rdm", "rdmap16s6-rdm"}, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, FI_MR_LOCAL, 4, 4096,
     1024, 4, 0xAAAAAAAAAAAAAAAA, FI_VERSION(1, 18), true, true},
    /* Slingshot: cxi/src/cxip_info.c. Higher bits in a tag or a mask are refused (cxip_msg_hpc.c). A region is bound to an
     * enabled endpoint (cxip_mr_bind), which does not close before it (cxip_free_endpoint). */
    {"cxi", "cxi", {"cxi0", "cxi1", "cxi2", "cxi3"}, FI_MR_ENDPOINT | FI_MR_ALLOCATED, FI_MR_PROV_KEY, 4, 192, 512, 1,
     0xAAAAAAAAAAAA, 0, true, false},
    /* Omni-Path: opx/src/fi_opx_init.c and fi_opx_ep.c. The vectored calls are stubs (fi_opx_tagged.c). */
    {"opx", "OPX-100", {"ib0"}, 0, FI_MR_VIRT_ADDR, 8, 16, SIZE_MAX, 1, UINT64_MAX, 0, false, false},
};
CHOOSE_DEVICE

enum { MOST_OPERATIONS = 1 << 16 };

/* What is kept for an object. Its first member is the table that the object now points to. */
typedef struct object {
    struct fi_ops ops, *real_ops;
    struct object *domain;
    /* A region's. */
    struct object *endpoint;
    uintptr_t start;
    size_t length;
    uint64_t access, key;
    /* An endpoint's or a region's. */
    bool is_enabled, has_event_queue;
    int bound_regions;
    /* A domain's. */
    atomic_bool is_in_call;
    int modes;
    struct fi_info *real_info;
    struct {
        void *context;
        bool is_send;
    } *operations;
    size_t sends, receives;
    /* The provider's tables, and ours. */
    struct {
        struct fi_ops_fabric fabric;
        struct fi_ops_domain domain;
        struct fi_ops_mr mr;
        struct fi_ops_cq cq;
        struct fi_ops_msg msg;
        struct fi_ops_tagged tagged;
        struct fi_ops_rma rma;
    } real, own;
} object;

static atomic_ulong operations_checked, last_key;

#define OBJECT(handle) ((object *)((struct fid *)(handle))->ops)
#define WRAP(o, table, pointer) ((o)->real.table = (o)->own.table = *(pointer), (pointer) = &(o)->own.table)

static object *enter(object *o) {
    RULE(!o->domain || !atomic_exchange(&o->domain->is_in_call, true), "two threads call one domain at once");
    return o;
}

static void leave(object **o) {
    if ((*o)->domain) (*o)->domain->is_in_call = false;
}

#define CALL(handle) __attribute__((cleanup(leave))) object *o = enter(OBJECT(handle))

/* ---- operations ---- */

static void check_memory(object *endpoint, const void *start, size_t length, object *region, uint64_t access) {
    if (!region) {
        RULE(!(endpoint->domain->modes & FI_MR_LOCAL), "memory is used unregistered");
        return;
    }
    RULE(region->is_enabled, "a region is used while it is not enabled");
    RULE(covers(region->start, region->length, (uintptr_t)start, length), "memory is used outside its region");
    RULE(region->access & access, "memory is used without the right to");
}

static void check_tag(uint64_t tag, uint64_t ignore) {
    RULE((tag | ignore) <= (device->tags | device->tags >> 1), "a tag has bits that the provider lacks");
}

/* False if the queue is full. */
static bool has_room(object *endpoint, void *context, bool is_send) {
    object *d = endpoint->domain;
    for (size_t i = 0; i < d->sends + d->receives; i++) RULE(d->operations[i].context != context, "a context is used twice");
    return (is_send ? d->sends : d->receives) < LEAST(device->queue, MOST_OPERATIONS / 2);
}

static ssize_t note_start(object *endpoint, void *context, bool is_send, ssize_t status) {
    object *d = endpoint->domain;
    if (status) return status;
    d->operations[d->sends + d->receives] = (__typeof__(*d->operations)){context, is_send};
    ++*(is_send ? &d->sends : &d->receives);
    operations_checked++;
    return 0;
}

static void note_end(object *d, void *context) {
    for (size_t i = 0; i < d->sends + d->receives; i++) {
        if (d->operations[i].context != context) continue;
        --*(d->operations[i].is_send ? &d->sends : &d->receives);
        d->operations[i] = d->operations[d->sends + d->receives];
        return;
    }
}

#define START(context, is_send, call) (has_room(o, context, is_send) ? note_start(o, context, is_send, o->real.call) : -FI_EAGAIN)

static ssize_t send_message(struct fid_ep *ep, const void *bytes, size_t length, void *region, fi_addr_t to, void *context) {
    CALL(ep);
    check_memory(o, bytes, length, region, FI_SEND);
    return START(context, true, msg.send(ep, bytes, length, NULL, to, context));
}

static ssize_t receive(struct fid_ep *ep, void *bytes, size_t length, void *region, fi_addr_t from, void *context) {
    CALL(ep);
    check_memory(o, bytes, length, region, FI_RECV);
    return START(context, false, msg.recv(ep, bytes, length, NULL, from, context));
}

static ssize_t inject(struct fid_ep *ep, const void *bytes, size_t length, fi_addr_t to) {
    CALL(ep);
    RULE(length <= device->inject, "an injected message is beyond the grant");
    return o->real.msg.inject(ep, bytes, length, to);
}

static ssize_t read_memory(struct fid_ep *ep, void *into, size_t length, void *region, fi_addr_t from, uint64_t address,
                           uint64_t key, void *context) {
    CALL(ep);
    check_memory(o, into, length, region, FI_READ);
    RULE(key != FI_KEY_NOTAVAIL, "a key was taken before its region was enabled");
    return START(context, true, rma.read(ep, into, length, NULL, from, address, key, context));
}

static ssize_t send_tagged(struct fid_ep *ep, const void *bytes, size_t length, void *region, uint64_t data, fi_addr_t to,
                           uint64_t tag, void *context) {
    CALL(ep);
    check_memory(o, bytes, length, region, FI_SEND);
    check_tag(tag, 0);
    RULE(data <= UINT32_MAX, "completion data is beyond the grant");
    return START(context, true, tagged.senddata(ep, bytes, length, NULL, data, to, tag, context));
}

static ssize_t inject_tagged(struct fid_ep *ep, const void *bytes, size_t length, uint64_t data, fi_addr_t to, uint64_t tag) {
    CALL(ep);
    RULE(length <= device->inject, "an injected message is beyond the grant");
    RULE(data <= UINT32_MAX, "completion data is beyond the grant");
    check_tag(tag, 0);
    return o->real.tagged.injectdata(ep, bytes, length, data, to, tag);
}

/* The provider below misreports a truncated message, which an adapter doesn't. So a long one goes on into this. */
static struct iovec overflow(void) {
    static char *_Atomic bytes;
    if (!bytes) bytes = malloc(1 << 30);
    return (struct iovec){bytes, 1 << 30};
}

static ssize_t receive_tagged(struct fid_ep *ep, void *bytes, size_t length, void *region, fi_addr_t from, uint64_t tag,
                              uint64_t ignore, void *context) {
    CALL(ep);
    check_memory(o, bytes, length, region, FI_RECV);
    check_tag(tag, ignore);
    return START(context, false, tagged.recvv(ep, (struct iovec[]){{bytes, length}, overflow()}, NULL, 2, from, tag, ignore, context));
}

static ssize_t receive_pieces(struct fid_ep *ep, const struct iovec *pieces, void **regions, size_t count, fi_addr_t from,
                              uint64_t tag, uint64_t ignore, void *context) {
    RULE(device->has_vectors, "fi_trecvv is called, which the provider lacks");
    RULE(count == 1, "a receive has more pieces than this layer takes");
    return receive_tagged(ep, pieces->iov_base, pieces->iov_len, regions ? *regions : NULL, from, tag, ignore, context);
}

static ssize_t receive_described(struct fid_ep *ep, const struct fi_msg_tagged *wanted, uint64_t flags) {
    CALL(ep);
    RULE(wanted->iov_count <= 1, "a receive has more pieces than this layer takes");
    check_tag(wanted->tag, wanted->ignore);
    struct fi_msg_tagged longer = *wanted;
    struct iovec pieces[] = {wanted->iov_count ? *wanted->msg_iov : (struct iovec){0}, overflow()};
    if (wanted->iov_count) longer.msg_iov = pieces, longer.iov_count = 2;
    return START(wanted->context, false, tagged.recvmsg(ep, &longer, flags));
}

static ssize_t read_completions(struct fid_cq *cq, void *entries, size_t most) {
    CALL(cq);
    ssize_t count = o->real.cq.read(cq, entries, most);
    for (ssize_t i = 0; i < count; i++) note_end(o->domain, ((struct fi_cq_tagged_entry *)entries)[i].op_context);
    return count;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags) {
    CALL(cq);
    ssize_t count = o->real.cq.readerr(cq, entry, flags);
    if (count > 0) note_end(o->domain, entry->op_context);
    return count;
}

/* ---- every object ---- */

/* What is kept for it stays, so that a later use is caught. */
static int close_object(struct fid *fid) {
    CALL(fid);
    RULE(!o->bound_regions, "an endpoint closes before its registrations");
    if (o->endpoint) o->endpoint->bound_regions--;
    o->is_enabled = false;
    RULE(!o->real_ops->close(fid), "an object closes before something made from it");
    return 0;
}

static int bind_object(struct fid *fid, struct fid *to, uint64_t flags) {
    CALL(fid);
    if (to->fclass == FI_CLASS_EQ) return o->has_event_queue = true, 0;
    if (fid->fclass != FI_CLASS_MR) return o->real_ops->bind(fid, to, flags);
    RULE(OBJECT(to)->is_enabled && !o->is_enabled && !o->endpoint, "a region is bound out of turn");
    o->endpoint = OBJECT(to);
    o->endpoint->bound_regions++;
    return 0;
}

static int control(struct fid *fid, int command, void *argument) {
    if (command != FI_ENABLE) return OBJECT(fid)->real_ops->control(fid, command, argument);
    CALL(fid);
    o->is_enabled = true;
    if (fid->fclass == FI_CLASS_MR) {
        RULE(o->endpoint, "a region is enabled before it is bound");
        ((struct fid_mr *)fid)->key = o->key;
        return 0;
    }
    RULE(o->has_event_queue || !device->needs_event_queue, "an endpoint has no event queue");
    return o->real_ops->control(fid, command, argument);
}

static object *adopt(struct fid *fid, object *domain) {
    object *o = calloc(1, sizeof *o);
    o->ops = *fid->ops, o->real_ops = fid->ops, o->domain = domain;
    o->ops.close = close_object, o->ops.bind = bind_object, o->ops.control = control;
    fid->ops = &o->ops;
    return o;
}

/* ---- making objects ---- */

/* The provider below counts from a region's start. Where addresses are virtual, its regions therefore start at 0. */
static int register_memory(struct fid *domain, const void *start, size_t length, uint64_t access, uint64_t offset, uint64_t key,
                           uint64_t flags, struct fid_mr **mr, void *context) {
    CALL(domain);
    if (o->modes & FI_MR_PROV_KEY) key = ++last_key;
    RULE(device->key_bytes == 8 || key >> 8 * device->key_bytes == 0, "a key is beyond the grant");
    uintptr_t before = o->modes & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0;
    int error = o->real.mr.reg(domain, (char *)start - before, length + before, access, offset, key, flags, mr, context);
    if (error) return error;
    object *region = (*mr)->mem_desc = adopt(&(*mr)->fid, o);
    region->start = (uintptr_t)start, region->length = length, region->access = access, region->key = (*mr)->key;
    region->is_enabled = !(o->modes & FI_MR_ENDPOINT);
    if (!region->is_enabled) (*mr)->key = FI_KEY_NOTAVAIL;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *wanted, struct fid_cq **cq, void *context) {
    int error = OBJECT(domain)->real.domain.cq_open(domain, wanted, cq, context);
    if (error) return error;
    object *o = adopt(&(*cq)->fid, OBJECT(domain));
    WRAP(o, cq, (*cq)->ops);
    o->own.cq.read = read_completions, o->own.cq.readerr = read_error;
    return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
    int error = OBJECT(domain)->real.domain.endpoint(domain, OBJECT(domain)->real_info, ep, context);
    if (error) return error;
    NOTE("context on %s\n", info->domain_attr->name);
    object *o = adopt(&(*ep)->fid, OBJECT(domain));
    WRAP(o, msg, (*ep)->msg), WRAP(o, tagged, (*ep)->tagged), WRAP(o, rma, (*ep)->rma);
    o->own.msg.send = send_message, o->own.msg.recv = receive, o->own.msg.inject = inject, o->own.rma.read = read_memory;
    o->own.tagged.senddata = send_tagged, o->own.tagged.injectdata = inject_tagged, o->own.tagged.recv = receive_tagged;
    o->own.tagged.recvv = receive_pieces, o->own.tagged.recvmsg = receive_described;
    return 0;
}

/* What the provider below offers for these capabilities. */
static struct fi_info *real_info(uint64_t capabilities) {
    struct fi_info *hints = fi_allocinfo(), *found = NULL;
    hints->caps = capabilities, hints->addr_format = FI_SOCKADDR_IN, hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN, hints->domain_attr->cq_data_size = 4;
    hints->domain_attr->name = strdup("lo"), hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
    RULE(!REAL(fi_getinfo)(FI_VERSION(1, 17), NULL, NULL, 0, hints, &found), "there is no tcp provider on loopback");
    fi_freeinfo(hints);
    return found;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
    struct fi_info *real = real_info(info->caps);
    int error = OBJECT(fabric)->real.fabric.domain(fabric, real, domain, context);
    if (error) return error;
    object *o = adopt(&(*domain)->fid, NULL);
    o->domain = o, o->modes = info->domain_attr->mr_mode, o->real_info = real;
    o->operations = calloc(MOST_OPERATIONS, sizeof *o->operations);
    WRAP(o, domain, (*domain)->ops), WRAP(o, mr, (*domain)->mr);
    o->own.domain.cq_open = open_queue, o->own.domain.endpoint = open_endpoint, o->own.mr.reg = register_memory;
    return 0;
}

/* The library's layered providers make these calls too. */
static bool is_in_library(void *caller) {
    Dl_info found;
    return dladdr(caller, &found) && strstr(found.dli_fname, "/libfabric.so");
}

#define PASS_ON_ITS_OWN(function, ...) \
    if (is_in_library(__builtin_return_address(0))) return REAL(function)(__VA_ARGS__)

int fi_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **fabric, void *context) {
    PASS_ON_ITS_OWN(fi_fabric, wanted, fabric, context);
    RULE(!strcmp(wanted->name, device->fabric), "the fabric is another's");
    int error = REAL(fi_fabric)(real_info(FI_MSG)->fabric_attr, fabric, context);
    if (error) return error;
    object *o = adopt(&(*fabric)->fid, NULL);
    WRAP(o, fabric, (*fabric)->ops);
    o->own.fabric.domain = open_domain;
    return 0;
}

uint32_t fi_version(void) {
    PASS_ON_ITS_OWN(fi_version);
    return FI_VERSION(2, 1);
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
    PASS_ON_ITS_OWN(fi_getinfo, version, node, service, flags, hints, list);
    RULE(version >= device->least_version, "the version that is asked for turns RDMA off");
    int offered = hints ? hints->domain_attr->mr_mode : ~0;
    if (device->needed_modes & ~offered) return -FI_ENODATA;
    struct fi_info *real = real_info(hints ? hints->caps : FI_MSG);
    for (size_t i = 0; i < COUNT(device->domains) && device->domains[i]; i++, list = &(*list)->next) {
        struct fi_info *info = *list = fi_dupinfo(real);
        info->caps = hints ? hints->caps : FI_MSG;
        info->fabric_attr->prov_name = strdup(device->name), info->fabric_attr->name = strdup(device->fabric);
        info->domain_attr->name = strdup(device->domains[i]), info->domain_attr->mr_key_size = device->key_bytes;
        info->domain_attr->mr_mode = device->needed_modes | (device->optional_modes & offered);
        info->tx_attr->inject_size = device->inject, info->ep_attr->mem_tag_format = device->tags;
        info->tx_attr->size = info->rx_attr->size = device->queue;
        info->tx_attr->iov_limit = info->rx_attr->iov_limit = device->pieces;
    }
    fi_freeinfo(real);
    return 0;
}

/* The provider below has to take as much as the device does. */
__attribute__((constructor)) static void widen(void) {
    setenv("FI_OFI_RXM_RX_SIZE", "65536", 1);
}

__attribute__((destructor)) static void sum_up(void) {
    if (operations_checked) NOTE("%s: %lu operations checked\n", device->name, operations_checked);
}
