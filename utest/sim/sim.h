/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A seeded model of a KVM host and guests that writes trace.dat files, and knows the truth. */
#ifndef UTEST_SIM_SIM_H
#define UTEST_SIM_SIM_H

#include "base/bytes.h"

enum sim_step {
	STEP_NONE,
	STEP_TRACED_WRITE, /* of CPU 0's TSC, with a kvm_write_tsc_offset event */
	STEP_SILENT_WRITE,
	STEP_PAUSE, /* every CPU's clock stands still while the VM does */
};

enum sim_table {
	TABLE_NONE,
	TABLE_KVM, /* as stock's kvm protocol stores it, the ratio uninverted */
	TABLE_OFF, /* off by table_error_ns */
};

enum sim_loss {
	LOSS_NONE,
	LOSS_FLAGGED,
	LOSS_SILENT,
};

enum sim_codec {
	SIM_PLAIN,
	SIM_ZLIB,
	SIM_ZSTD,
};

/* Each is also a NAME=VALUE argument of the sim program. */
#define SIM_PARAMETERS(X)                                                                         \
	X(seed, 1)                                                                                \
	X(guests, 1)                                                                              \
	X(vcpus, 2)                                                                               \
	X(other_vcpus, 0) /* of a VM that has no file */                                          \
	X(duration_ms, 200)                                                                       \
	X(guest_from_percent, 5) /* the guest's trace, within the host's */                       \
	X(guest_to_percent, 90)                                                                   \
	X(halt_per_mille, 100) /* of exits; 0 is a busy guest */                                  \
	X(sleep_us, 1000) /* the mean halt */                                                     \
	X(run_us, 40) /* the mean time in the guest */                                            \
	X(event_us, 20) /* the mean distance of guest events */                                   \
	X(has_wakeups, 0) /* the guest traces the wakeup that ends its idling */                  \
	X(has_markers,                                                                            \
	  0) /* CPU 0 writes "begins" after a third of the time, and "ends" after two */          \
	X(preempt_per_mille, 5)                                                                   \
	X(migrates, 1) /* each vCPU has two host CPUs, not one */                                 \
	X(periodic, 0) /* nothing but one timer tick after another */                             \
	X(tick_us, 0) /* if not 0, the guest traces only its timer tick, which ends its halts */  \
	X(skips_ticks_per_mille, 0) /* as an idle CPU without a periodic tick does */             \
	X(quiet_cpu_events, -1) /* if not negative, the last CPU keeps about this many */         \
	X(host_khz, 3000000)                                                                      \
	X(guest_khz, 3000000)                                                                     \
	X(host_in_ns, 0) /* the trace clock is local, not x86-tsc */                              \
	X(guest_in_ns, 0)                                                                         \
	X(uptime_s, 1000)                                                                         \
	X(guest_uptime_s, 100)                                                                    \
	X(cpu_offset_us, 0) /* between one vCPU and the next */                                   \
	X(drift_ppb, 0)                                                                           \
	X(late_drift_ppb, 0) /* added from the middle on */                                       \
	X(step, STEP_NONE)                                                                        \
	X(step_us, 0)                                                                             \
	X(runs_ahead, 0) /* after a backward step a page's times go on, and do not stand still */ \
	X(loses_events, LOSS_NONE)                                                                \
	X(has_counts, 1) /* CPUSTAT */                                                            \
	X(missing_head_events, 0) /* of each host CPU, which CPUSTAT counts all the same */       \
	X(fast_path_per_mille, 0) /* of MSR exits, after which no kvm_entry is logged */          \
	X(impossible_events, 0)                                                                   \
	X(table, TABLE_NONE)                                                                      \
	X(table_error_ns, 0)                                                                      \
	X(probe_rounds, 0) /* 0, or at least 2 */                                                 \
	X(probe_sources, 7) /* a bit each for kvm, exits and roundtrip */                         \
	X(has_ids, 1)                                                                             \
	X(has_map, 1) /* 2 is a map with the threads in reverse */                                \
	X(has_conversion, 1)                                                                      \
	X(has_hrtimers, 1)                                                                        \
	X(has_kvm_events, 1)                                                                      \
	X(has_sched_events, 1)                                                                    \
	X(guest_date_us, 0)                                                                       \
	X(guest_instance, 0)                                                                      \
	X(host_instance, 0) /* the host's events are in an instance */                            \
	X(hostile_names, 0)                                                                       \
	X(version, 7)                                                                             \
	X(codec, SIM_ZSTD)                                                                        \
	X(big_endian, 0)                                                                          \
	X(long_size, 8)                                                                           \
	X(page_size, 4096)                                                                        \
	X(keeps_truth, 1)

struct sim_parameters {
#define X(name, standard) int64_t name;
	SIM_PARAMETERS(X)
#undef X
};

enum sim_state {
	SIM_IN_GUEST,
	SIM_HANDLING,
	SIM_IN_VMM,
	SIM_HALTED,
	SIM_PREEMPTED,
	SIM_WAKING,
	SIM_STATES,
};

struct sim_vcpu {
	int32_t tid;
	/* The guest's events, in file order. */
	VEC(struct sim_event {
		int64_t guest_raw, host_raw;
		struct span window_host_raw; /* empty for an impossible event */
	}) events;
	/* Times from here on are nanoseconds of the host's uptime. */
	VEC(struct sim_interval {
		struct span ns;
		enum sim_state state;
		const char *host_task; /* of the CPU, in a wait */
		const char *guest_task;
	}) intervals;
	VEC(struct sim_exit {
		struct span ns;
		const char *reason, *guest_task, *function;
	}) exits;
};

struct sim {
	struct sim_parameters parameters;
	VEC(struct sim_vcpu) vcpus; /* guest by guest */
	uint64_t event_count;
};

/* An option that no reader knows. Every file has one. */
#define SIM_UNKNOWN_OPTION 999

struct sim_parameters sim_defaults(void);

/* Writes trace.dat, trace-g0.dat and so on into @directory. The simulator aborts on any failure. */
void sim_run(struct sim *sim, const struct sim_parameters *parameters, const char *directory);
void sim_free(struct sim *sim);

/* The host is guest -1. */
static inline uint64_t sim_trace_id(const struct sim_parameters *parameters, int guest)
{
	return (uint64_t)parameters->seed * 4096 + 2 + guest;
}

static inline uint64_t sim_random(uint64_t *state)
{
	uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return mixed ^ mixed >> 31;
}

static inline int64_t sim_between(uint64_t *state, int64_t min, int64_t max)
{
	return min + (int64_t)(sim_random(state) % (uint64_t)(max - min + 1));
}

#endif
