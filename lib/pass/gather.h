/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to pass/: the steps of recording_solve(). */
#ifndef PASS_GATHER_H
#define PASS_GATHER_H

#include "pass/recording.h"

/* Find each guest's journal or stored evidence, and the rates that the files suggest. */
int gather_evidence(struct recording *recording);

/* Work out which thread runs each CPU of @guest, and align their events. */
int match_threads(struct recording *recording, struct guest *guest);

/* From evidence and alignments to a map for each CPU. */
int solve_guest(struct recording *recording, struct guest *guest);

/* Solve one CPU again from its live evidence and its alignment. */
int solve_vcpu(const struct guest *guest, struct vcpu *vcpu);

/* The guest's host ticks in nanoseconds, where only the guest's file can tell. */
void infer_host_tick(struct recording *recording, const struct guest *guest);

/* The line that stock trace-cmd's kvm protocol meant by a sample. */
bool kvm_sample_line(const struct shift_sample *sample, struct line *line);

#endif
