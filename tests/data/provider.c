/* Three endpoints of the libfabric provider in one process, with each sort of operation between them. */
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) REQUIRE((call) == 0)

enum { A, B, C, KEY = 7, LARGE = 1 << 20 };
static struct fid_domain *domain;
static struct fid_av *vector;
static struct fid_ep *ends[3];
static struct fid_cq *queues[3];
static char out[LARGE], in[LARGE];

static struct fi_cq_tagged_entry next(int end) {
    struct fi_cq_tagged_entry entry;
    REQUIRE(fi_cq_sread(queues[end], &entry, 1, NULL, 20000) == 1);
    return entry;
}

static struct fi_cq_err_entry next_error(int end) {
    /* It has grown in later releases. */
    struct fi_cq_err_entry entry[2] = {0};
    REQUIRE(fi_cq_sread(queues[end], entry, 1, NULL, 20000) == -FI_EAVAIL);
    REQUIRE(fi_cq_readerr(queues[end], entry, 0) == 1);
    return entry[0];
}

static void open_end(struct fi_info *info, int end) {
    char name[FI_NAME_MAX];
    size_t length = sizeof name;
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &queues[end], NULL));
    OK(fi_endpoint(domain, info, &ends[end], NULL));
    OK(fi_ep_bind(ends[end], &vector->fid, 0));
    OK(fi_ep_bind(ends[end], &queues[end]->fid, FI_SEND | FI_RECV | (end == C ? FI_SELECTIVE_COMPLETION : 0)));
    OK(fi_enable(ends[end]));
    OK(fi_getname(&ends[end]->fid, name, &length));
    REQUIRE(fi_av_insert(vector, name, 1, NULL, 0, NULL) == 1);
}

static void tags(void) {
    OK(fi_trecv(ends[B], in, LARGE, NULL, A, 0x1200, 0xff, in));
    OK(fi_tsenddata(ends[A], out, LARGE, NULL, 99, B, 0x1234, out));
    struct fi_cq_tagged_entry got = next(B);
    REQUIRE(got.op_context == in && got.len == LARGE && got.tag == 0x1234 && got.data == 99);
    REQUIRE(!memcmp(in, out, LARGE) && next(A).op_context == out);

    OK(fi_trecv(ends[B], in, 4, NULL, FI_ADDR_UNSPEC, 1, 0, in));
    OK(fi_tinject(ends[A], out, 10, B, 1));
    struct fi_cq_err_entry cut = next_error(B);
    REQUIRE(cut.err == FI_ETRUNC && cut.len == 4 && cut.olen == 6);

    OK(fi_trecv(ends[B], in, 4, NULL, A, 2, 0, in));
    OK(fi_cancel(&ends[B]->fid, in));
    REQUIRE(next_error(B).err == FI_ECANCELED);
}

static void an_error_keeps_its_place(void) {
    OK(fi_trecv(ends[B], in, 4, NULL, A, 5, 0, in));
    OK(fi_trecv(ends[B], in, 4, NULL, A, 6, 0, out));
    OK(fi_tinject(ends[A], out, 10, B, 5));
    OK(fi_tinject(ends[A], out, 4, B, 6));
    REQUIRE(next_error(B).op_context == in);
    REQUIRE(next(B).op_context == out);
}

static void peek_and_claim(void) {
    struct fi_context context;
    struct fi_msg_tagged wanted = {.msg_iov = &(struct iovec){in, 8}, .iov_count = 1, .addr = A, .tag = 3, .context = &context};
    OK(fi_trecvmsg(ends[B], &wanted, FI_PEEK));
    REQUIRE(next_error(B).err == FI_ENOMSG);
    /* Messages keep their order, so the first has come once the second has. */
    OK(fi_tinject(ends[A], "claimed", 8, B, 3));
    OK(fi_tinject(ends[A], NULL, 0, B, 4));
    OK(fi_trecv(ends[B], NULL, 0, NULL, A, 4, 0, NULL));
    next(B);
    OK(fi_trecvmsg(ends[B], &wanted, FI_PEEK | FI_CLAIM));
    REQUIRE(next(B).len == 8);
    OK(fi_trecvmsg(ends[B], &wanted, FI_CLAIM));
    REQUIRE(next(B).op_context == &context && !strcmp(in, "claimed"));
}

static void multi_receive(void) {
    struct fi_msg buffer = {.msg_iov = &(struct iovec){in, 250}, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
    struct fi_msg directed = {.msg_iov = buffer.msg_iov, .iov_count = 1, .addr = A};
    REQUIRE(fi_recvmsg(ends[B], &directed, FI_MULTI_RECV) == -FI_ENOSYS);
    OK(fi_recvmsg(ends[B], &buffer, FI_MULTI_RECV));
    for (int i = 0; i < 2; i++) {
        OK(fi_inject(ends[A], out + i, 100, B));
        struct fi_cq_tagged_entry got = next(B);
        REQUIRE(got.buf == in + 100 * i && !memcmp(got.buf, out + i, 100) && !!(got.flags & FI_MULTI_RECV) == i);
    }
    /* C wants no completions, but has to learn that its buffer is full. */
    OK(fi_recvmsg(ends[C], &buffer, FI_MULTI_RECV));
    OK(fi_inject(ends[A], out, 240, C));
    REQUIRE(next(C).flags & FI_MULTI_RECV);
}

static void memory(void) {
    static uint64_t exposed[LARGE / 8];
    struct fid_mr *region;
    OK(fi_mr_reg(domain, exposed, LARGE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &region, NULL));
    REQUIRE(fi_mr_reg(domain, in, 8, FI_REMOTE_READ, 0, KEY + 1, FI_RMA_EVENT, &region, NULL) == -FI_EBADFLAGS);
    memset(in, 0, LARGE);
    OK(fi_write(ends[A], out, LARGE, NULL, B, 0, KEY, NULL));
    OK(fi_read(ends[A], in, LARGE, NULL, B, 0, KEY, NULL));
    next(A), next(A);
    REQUIRE(!memcmp(in, out, LARGE));

    uint64_t before = exposed[1], five = 5, fetched = 0;
    OK(fi_fetch_atomic(ends[A], &five, 1, NULL, &fetched, NULL, B, 8, KEY, FI_UINT64, FI_SUM, NULL));
    next(A);
    REQUIRE(fetched == before && exposed[1] == before + 5);

    OK(fi_write(ends[A], out, 8, NULL, B, LARGE - 4, KEY, NULL));
    REQUIRE(next_error(A).err == FI_EACCES);
    OK(fi_close(&region->fid));
    OK(fi_read(ends[A], in, 8, NULL, B, 0, KEY, NULL));
    REQUIRE(next_error(A).err == FI_EACCES);
}

static void a_table_gives_out_its_lowest_free_address(void) {
    char name[FI_NAME_MAX];
    size_t length = sizeof name;
    fi_addr_t address = A;
    OK(fi_av_lookup(vector, A, name, &length));
    OK(fi_av_remove(vector, &address, 1, 0));
    REQUIRE(fi_av_insert(vector, name, 1, &address, 0, NULL) == 1 && address == A);
}

int main(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV;
    hints->ep_attr->type = FI_EP_DGRAM;
    REQUIRE(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) == -FI_ENODATA);
    hints->ep_attr->type = FI_EP_RDM;
    REQUIRE(fi_getinfo(FI_VERSION(1, 4), NULL, NULL, 0, hints, &info) == -FI_ENODATA);
    OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    REQUIRE(!strcmp(info->fabric_attr->prov_name, "weftline"));
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &vector, NULL));
    open_end(info, A), open_end(info, B), open_end(info, C);
    for (int i = 0; i < LARGE; i++) out[i] = (char)(i % 251);

    a_table_gives_out_its_lowest_free_address();
    tags(), an_error_keeps_its_place(), peek_and_claim(), multi_receive(), memory();

    /* Closing discards a send that nobody receives, and serves the other endpoints meanwhile. */
    OK(fi_tsend(ends[A], out, LARGE, NULL, B, 77, out));
    OK(fi_inject_write(ends[A], out, 8, B, 0, KEY));
    REQUIRE(fi_close(&domain->fid) == -FI_EBUSY);
    for (int end = A; end <= C; end++) OK(fi_close(&ends[end]->fid)), OK(fi_close(&queues[end]->fid));
    OK(fi_close(&vector->fid)), OK(fi_close(&domain->fid)), OK(fi_close(&fabric->fid));
    printf("libfabric %u ok\n", FI_MAJOR(fi_version()));
    return 0;
}
