/* breaches RULE: breaks one rule, to show that a strict layer notices. It is linked to the layer. */
#include <infiniband/verbs.h>
#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <string.h>

#define IS(name) !strcmp(rule, name)

static char bytes[8192];

#ifdef VERBS
#undef ibv_reg_mr

static void breach(const char *rule) {
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_pd *domain = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, IS("completions") ? 2 : 64, NULL, NULL, 0);
    struct ibv_qp_init_attr wanted = {.send_cq = cq, .recv_cq = cq, .cap = {4, 1, 1, 1, 128}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(domain, &wanted);
    struct ibv_mr *mr = ibv_reg_mr(domain, bytes, 100, 0);
    ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    struct ibv_sge piece = {(uintptr_t)bytes, IS("unregistered") ? 200 : 8, mr->lkey};
    struct ibv_send_wr send = {.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
    if (IS("inline")) send.send_flags = IBV_SEND_INLINE;
    if (IS("order")) ibv_destroy_cq(cq);
    for (int i = 0; i < 5; i++) ibv_post_send(qp, &send, &bad);
}
#else
static void breach(const char *rule) {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_ep *ep;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_eq *eq;
    struct fid_mr *mr;
    fi_getinfo(FI_VERSION(1, IS("version") ? 17 : 18), NULL, NULL, 0, NULL, &info);
    fi_fabric(info->fabric_attr, &fabric, NULL);
    fi_domain(fabric, info, &domain, NULL);
    fi_endpoint(domain, info, &ep, NULL);
    fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &cq, NULL);
    fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL);
    fi_eq_open(fabric, &(struct fi_eq_attr){0}, &eq, NULL);
    fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), fi_ep_bind(ep, &av->fid, 0);
    if (!IS("events")) fi_ep_bind(ep, &eq->fid, 0);
    fi_enable(ep);
    fi_mr_reg(domain, bytes, 100, FI_REMOTE_READ, 0, 1, 0, &mr, NULL);
    if (IS("inline")) fi_inject(ep, bytes, sizeof bytes, 0);
    if (IS("unregistered")) fi_recv(ep, bytes, 8, NULL, 0, bytes);
    if (IS("vector")) fi_trecvv(ep, &(struct iovec){bytes, 8}, NULL, 1, 0, 0, 0, bytes);
    if (IS("tag")) fi_trecv(ep, bytes, 8, NULL, 0, 0, UINT64_MAX, bytes);
    if (IS("order")) fi_mr_bind(mr, &ep->fid, 0), fi_close(&ep->fid);
}
#endif

int main(int argc, char **argv) {
    breach(argv[argc - 1]);
}
