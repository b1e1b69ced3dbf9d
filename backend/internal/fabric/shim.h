//go:build ofi && cgo && linux

// The few calls of libfabric that Oriel makes. Each returns 0 or a negative
// fi_errno. Memory is passed by address: the caller keeps it pinned.

#include <stdbool.h>
#include <stdint.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

enum { SHIM_CONTEXTS = 192, SHIM_BATCH = 32, SHIM_NAME = 256 };
enum shim_verb { SHIM_RECV, SHIM_SEND, SHIM_WRITE, SHIM_READ };

struct shim_event {
	int index; // -1 if the provider named no operation of ours
	int error;
	size_t length;
};

struct shim_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	int mr_mode;
	int wait_fd; // -1 if the provider has none
	const char *step; // the last call that shim_open made
	char name[SHIM_NAME];
	size_t name_length;
	struct fi_context2 contexts[SHIM_CONTEXTS];
	struct shim_event events[SHIM_BATCH];
};

struct shim_memory {
	struct fid_mr *mr;
	uint64_t key;
	int error;
};

const char *shim_load(void);
uint32_t shim_version(void);
const char *shim_strerror(int error);
int shim_offers(struct fi_info **list);
void shim_free_offers(struct fi_info *list);

int shim_open(struct shim_endpoint *e, struct fi_info *offer, size_t peers);
int shim_insert(struct shim_endpoint *e, const void *name, fi_addr_t *address);
int shim_stop(struct shim_endpoint *e);
void shim_close(struct shim_endpoint *e);

struct shim_memory shim_register(struct shim_endpoint *e, uintptr_t start, size_t length, uint64_t access, uint64_t key);
int shim_unregister(struct fid_mr *mr);

int shim_post(struct shim_endpoint *e, enum shim_verb verb, int index, uintptr_t start, size_t length,
	struct fid_mr *local, fi_addr_t peer, uint64_t remote, uint64_t key);
int shim_poll(struct shim_endpoint *e, bool block); // or the number of events
int shim_trywait(struct shim_endpoint *e);
