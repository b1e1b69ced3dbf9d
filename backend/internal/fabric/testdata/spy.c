// This stands in for libfabric, to which it passes each call. It prints what it is
// asked for, has the version in SPY_MINOR, and takes over signals as opx does.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <rdma/fabric.h>

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen(REAL_PATH, RTLD_NOW | RTLD_DEEPBIND), #name))

static void print_settings(const char *call) {
	for (char **setting = environ; *setting; setting++)
		if ((*setting)[0] == 'F' && (*setting)[1] == 'I')
			dprintf(1, "%s sees %s\n", call, *setting);
}

static void die(int number) { _exit(100 + number); }

uint32_t fi_version(void) { return FI_VERSION(1, atoi(getenv("SPY_MINOR"))); }
const char *fi_strerror(int error) { return REAL(fi_strerror)(error); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **list) {
	dprintf(1, "API %d.%d\n", FI_MAJOR(version), FI_MINOR(version));
	print_settings("fi_getinfo");
	return REAL(fi_getinfo)(FI_VERSION(1, 9), node, service, flags, hints, list);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
	print_settings("fi_fabric");
	signal(SIGSEGV, die);
	signal(SIGTERM, die);
	signal(SIGHUP, SIG_IGN); // as signal.Ignore would, in another goroutine
	return REAL(fi_fabric)(attr, fabric, context);
}
