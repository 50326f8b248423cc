/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a kvm_exit says, by the layout that the trace's own format has. */
#ifndef REPLAY_REASONS_H
#define REPLAY_REASONS_H

#include "dat/formats.h"
#include "replay/details.h"
#include "replay/names.h"

enum exit_layout {
	LAYOUT_X86,
	LAYOUT_ARM64,
	LAYOUT_UNKNOWN,
};

/* What the replay must know of a reason, whatever the processor calls it. */
enum exit_class {
	EXIT_OTHER,
	EXIT_HALT,
	EXIT_PAUSE, /* the guest spins */
	EXIT_SMI,
	EXIT_EXCEPTION, /* Intel's: AMD has a reason for each */
	EXIT_MSR_WRITE, /* on AMD, a read too */
	EXIT_PORT,
	EXIT_MMIO,
	EXIT_MEMORY,
	EXIT_NESTED_FAULT, /* AMD's: MMIO or memory */
	EXIT_DATA_ABORT, /* arm64's: likewise */
	EXIT_CLASSES,
};

struct exit_reasons {
	const struct dat_file *file;
	struct tep_handle *tep;
	enum exit_layout layout;
	struct dat_field reason, rip;
	struct dat_field kind; /* x86: Intel or AMD; arm64: an interrupt, an SError or a trap */
	struct dat_field name; /* only in a file that was made from text */
	bool has_halts; /* so far */
	struct names names;
	struct index by_code; /* the name's number times EXIT_CLASSES, plus its class */
};

void exit_reasons_open(struct exit_reasons *reasons, const struct dat_file *file,
		       struct tep_handle *tep);
void exit_reasons_close(struct exit_reasons *reasons);

/* Such as "io port 0x71". */
struct short_text exit_text(const struct exit_reasons *reasons, int reason,
			    struct exit_detail detail);

/* Returns the number of the reason's name, or -1. */
int exit_reason_of(struct exit_reasons *reasons, const struct dat_event *event,
		   enum exit_class *class);

#endif
