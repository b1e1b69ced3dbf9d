//go:build ofi && cgo && linux

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "shim.h"

// EFA uses its device's RDMA from API 1.18 on. Later versions add to structures that older headers lack.
#define OLDEST_API FI_VERSION(1, 9)
#define BEST_API FI_VERSION(1, 18)

// The library is loaded on first use: the constructors of what it links can take
// 0.2 s, which a job on one host need not pay. Its other calls are inline.
static struct {
	__typeof__(fi_version) *version;
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
} lib;

// Some providers install signal handlers when they load, and opx when its fabric opens. Those would run on a
// goroutine's small stack, and take the faults that Go turns into panics. So Go's are put back afterwards.
enum { STANDARD_SIGNALS = 32 };
static struct sigaction handlers[STANDARD_SIGNALS];
static pthread_mutex_t handlers_lock = PTHREAD_MUTEX_INITIALIZER;

static void save_handlers(void) {
	pthread_mutex_lock(&handlers_lock);
	for (int number = 1; number < STANDARD_SIGNALS; number++)
		sigaction(number, NULL, &handlers[number]);
}

// Another goroutine may have called package signal meanwhile. That leaves one of these, which must stay.
static int is_from_go(void (*handler)(int)) { return handler == SIG_IGN || handler == SIG_DFL || handler == handlers[SIGSEGV].sa_handler; }

static void restore_handlers(void) {
	for (int number = 1; number < STANDARD_SIGNALS; number++) {
		struct sigaction now;
		if (sigaction(number, NULL, &now) == 0 && !is_from_go(now.sa_handler))
			sigaction(number, &handlers[number], NULL);
	}
	pthread_mutex_unlock(&handlers_lock);
}

static const char *resolve(void) {
	void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
	if (handle && (lib.getinfo = dlsym(handle, "fi_getinfo")) && (lib.freeinfo = dlsym(handle, "fi_freeinfo")) &&
	    (lib.dupinfo = dlsym(handle, "fi_dupinfo")) && (lib.fabric = dlsym(handle, "fi_fabric")) &&
	    (lib.strerror = dlsym(handle, "fi_strerror")) && (lib.version = dlsym(handle, "fi_version")))
		return NULL;
	return strdup(dlerror());
}

// shim_load is called once, and returns why it failed.
const char *shim_load(void) {
	save_handlers();
	const char *failure = resolve();
	restore_handlers();
	return failure;
}

uint32_t shim_version(void) { return lib.version(); }
const char *shim_strerror(int error) { return lib.strerror(error); }
void shim_free_offers(struct fi_info *list) { lib.freeinfo(list); }

// The first call of shim_offers loads the providers, which then read their settings.
int shim_offers(struct fi_info **list) {
	struct fi_info *hints = lib.dupinfo(NULL);
	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	save_handlers();
	int error = lib.getinfo(lib.version() >= BEST_API ? BEST_API : OLDEST_API, NULL, NULL, 0, hints, list);
	restore_handlers();
	lib.freeinfo(hints);
	return error;
}

// open_queue prefers a queue that a thread can sleep on.
static int open_queue(struct shim_endpoint *e) {
	struct fi_cq_attr attr = {.size = 2 * SHIM_CONTEXTS, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	if (fi_cq_open(e->domain, &attr, &e->cq, NULL) != 0) {
		attr.wait_obj = FI_WAIT_NONE;
		e->cq = NULL;
		e->wait_fd = -1;
		return fi_cq_open(e->domain, &attr, &e->cq, NULL);
	}
	if (fi_control(&e->cq->fid, FI_GETWAIT, &e->wait_fd) != 0)
		e->wait_fd = -1;
	return 0;
}

#define STEP(name, call) \
	do { \
		e->step = name; \
		int error = (call); \
		if (error) \
			return error; \
	} while (0)

static int open_endpoint(struct shim_endpoint *e, struct fi_info *offer, size_t peers) {
	STEP("fi_dupinfo", (e->info = lib.dupinfo(offer)) ? 0 : -FI_ENOMEM);
	e->info->tx_attr->op_flags = 0; // only writes need to wait for delivery
	e->mr_mode = e->info->domain_attr->mr_mode;
	struct fi_av_attr av = {.type = e->info->domain_attr->av_type, .count = peers};
	e->name_length = sizeof e->name;
	STEP("fi_fabric", lib.fabric(e->info->fabric_attr, &e->fabric, NULL));
	STEP("fi_domain", fi_domain(e->fabric, e->info, &e->domain, NULL));
	STEP("fi_av_open", fi_av_open(e->domain, &av, &e->av, NULL));
	STEP("fi_cq_open", open_queue(e));
	STEP("fi_endpoint", fi_endpoint(e->domain, e->info, &e->ep, NULL));
	STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->av->fid, 0));
	STEP("fi_ep_bind", fi_ep_bind(e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV));
	STEP("fi_enable", fi_enable(e->ep));
	STEP("fi_getname", fi_getname(&e->ep->fid, e->name, &e->name_length));
	return 0;
}

// shim_open fills a zeroed e, which needs shim_close even after a failure.
int shim_open(struct shim_endpoint *e, struct fi_info *offer, size_t peers) {
	save_handlers();
	int error = open_endpoint(e, offer, peers);
	restore_handlers();
	return error;
}

int shim_insert(struct shim_endpoint *e, const void *name, fi_addr_t *address) {
	int inserted = fi_av_insert(e->av, name, 1, address, 0, NULL);
	return inserted == 1 ? 0 : inserted < 0 ? inserted : -FI_EINVAL;
}

// shim_stop discards all operations.
int shim_stop(struct shim_endpoint *e) {
	int error = e->ep ? fi_close(&e->ep->fid) : 0;
	if (!error)
		e->ep = NULL;
	return error;
}

void shim_close(struct shim_endpoint *e) {
	shim_stop(e);
	if (e->cq)
		fi_close(&e->cq->fid);
	if (e->av)
		fi_close(&e->av->fid);
	if (e->domain)
		fi_close(&e->domain->fid);
	if (e->fabric)
		fi_close(&e->fabric->fid);
	lib.freeinfo(e->info);
}

struct shim_memory shim_register(struct shim_endpoint *e, uintptr_t start, size_t length, uint64_t access, uint64_t key) {
	struct fid_mr *mr;
	int error = fi_mr_reg(e->domain, (void *)start, length, access, 0, key, 0, &mr, NULL);
	if (error)
		return (struct shim_memory){.error = error};
	if (e->mr_mode & FI_MR_ENDPOINT && ((error = fi_mr_bind(mr, &e->ep->fid, 0)) || (error = fi_mr_enable(mr)))) {
		fi_close(&mr->fid);
		return (struct shim_memory){.error = error};
	}
	return (struct shim_memory){.mr = mr, .key = fi_mr_key(mr)};
}

int shim_unregister(struct fid_mr *mr) { return fi_close(&mr->fid); }

int shim_post(struct shim_endpoint *e, enum shim_verb verb, int index, uintptr_t start, size_t length,
	struct fid_mr *local, fi_addr_t peer, uint64_t remote, uint64_t key) {
	void *context = &e->contexts[index], *desc = local ? fi_mr_desc(local) : NULL;
	struct iovec here = {(void *)start, length};
	struct fi_rma_iov there = {remote, length, key};
	struct fi_msg_rma rma = {
		.msg_iov = &here, .desc = &desc, .iov_count = 1,
		.addr = peer, .rma_iov = &there, .rma_iov_count = 1, .context = context,
	};
	switch (verb) {
	case SHIM_RECV:
		return fi_recv(e->ep, here.iov_base, length, desc, FI_ADDR_UNSPEC, context);
	case SHIM_SEND:
		return fi_send(e->ep, here.iov_base, length, desc, peer, context);
	case SHIM_WRITE:
		return fi_writemsg(e->ep, &rma, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	default:
		return fi_readmsg(e->ep, &rma, FI_COMPLETION);
	}
}

static int index_of(struct shim_endpoint *e, void *context) {
	uintptr_t offset = (uintptr_t)context - (uintptr_t)e->contexts;
	return offset < sizeof e->contexts ? (int)(offset / sizeof *e->contexts) : -1;
}

// shim_poll blocks for a millisecond at most.
int shim_poll(struct shim_endpoint *e, bool block) {
	struct fi_cq_msg_entry entries[SHIM_BATCH];
	ssize_t n = block ? fi_cq_sread(e->cq, entries, SHIM_BATCH, NULL, 1) : fi_cq_read(e->cq, entries, SHIM_BATCH);
	for (ssize_t i = 0; i < n; i++)
		e->events[i] = (struct shim_event){index_of(e, entries[i].op_context), 0, entries[i].len};
	if (n == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = {0};
		if ((n = fi_cq_readerr(e->cq, &failure, 0)) > 0)
			e->events[0] = (struct shim_event){index_of(e, failure.op_context), failure.err ? -abs(failure.err) : -FI_EOTHER, 0};
	}
	return n == -FI_EAGAIN || n == -FI_EINTR || n == -FI_ETIMEDOUT ? 0 : n;
}

int shim_trywait(struct shim_endpoint *e) {
	struct fid *queue = &e->cq->fid;
	return fi_trywait(e->fabric, &queue, 1);
}
