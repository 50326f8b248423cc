/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the rounds with one peer have found, in the two trace clocks. */
#ifndef SESSION_SESSION_H
#define SESSION_SESSION_H

#include <limits.h>

#include "base/text.h"
#include "clock/sampler.h"
#include "solve/combine.h"
#include "solve/rounds.h"

#define LIVE_SOURCES SOURCE_ORDER
#define SESSION_CPUS_MAX 8192
#define SESSION_STEPS_MAX 64

struct session_cpu {
	int32_t tid; /* its host thread, or -1 */
	bool too_many_steps;
	rounds_t rounds[LIVE_SOURCES];
	VEC(struct tsc_step) steps; /* TSC writes, in guest cycles */
	struct span offset_cycles; /* guest minus host, as all rounds allow; not in the journal */
};

/* Rounds between each user clock (as "guest") and its machine's trace clock (as "host"). */
struct relations {
	rounds_t rounds[USER_CLOCK_COUNT];
};

struct round_cost {
	int64_t wall_ns, guest_cpu_ns;
	uint32_t exits, round_trips;
};

/* What is not per CPU. */
struct session_facts {
	char peer[64]; /* its CID or address; empty in the host's own session */
	struct clock_info host, guest;
	int64_t kvm_rate; /* host cycles per guest cycle, or 0 if KVM did not say */
	bool unsteady; /* something may have changed a rate or an offset unseen */
	uint32_t rounds;
	struct round_cost cost; /* of the latest round */
	uint64_t file_key; /* the digest of the samples last given to trace-cmd, or else the file's
			      trace id */
	char absent[LIVE_SOURCES][160]; /* why a source gave nothing */
	char failure[320];
};

struct session {
	struct session_facts facts;
	VEC(struct session_cpu) cpus;
	struct relations relations; /* the peer's, or the host's in its own session */
	struct writer machine_facts; /* in the host's own session: see facts/facts.h */
	char journal_name[NAME_MAX + 1]; /* if it was loaded from one */
};

int session_set_cpus(struct session *session, size_t count);
void session_free(struct session *session);
int session_add_step(struct session_cpu *cpu, struct tsc_step step);

/* Nominal host ticks per guest tick. */
int64_t session_rate(const struct session *session);

/* One CPU's evidence from the @sources that are allowed, a bit for each. */
int session_evidence(const struct session *session, size_t cpu, unsigned int sources,
		     struct cpu_evidence *evidence);

/* Add one round of readings of a machine's user clocks. */
int relations_add(struct relations *relations, const struct clock_link *link,
		  const struct reading readings[USER_CLOCK_COUNT]);
int relation_evidence(const struct relations *relations, const struct clock_info *machine,
		      enum user_clock clock, struct evidence *evidence);
/* Slack beyond one tick is there for steps. */
static inline bool relation_stepped(const struct evidence *evidence)
{
	return evidence->pieces.count > 1 ||
	       (evidence->pieces.count &&
		evidence->pieces.at[0].slack_host_raw > scale_up(1, evidence->rate));
}

void relations_free(struct relations *relations);

/* Feed it every sample's guest time and offset, CPU by CPU, starting from 0. */
static inline uint64_t table_digest_add(uint64_t digest, int64_t guest_raw, int64_t offset_host_raw)
{
	const uint64_t prime = UINT64_C(0x100000001b3);

	return (((digest ^ guest_raw) * prime + 1) ^ offset_host_raw) * prime + 1;
}

#endif
