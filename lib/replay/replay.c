// SPDX-License-Identifier: LGPL-2.1-or-later
/* Setting a replay up: its machines, and what is known of them. */
#include <inttypes.h>
#include <stdio.h>

#include "replay/handlers.h"

const char *state_name(enum vcpu_state state)
{
	static const char *const names[] = { "in guest", "handling exits", "in VMM",
					     "halted",	 "preempted",	   "waiting after wakeup",
					     "unknown" };

	return names[state];
}

static int add_machine(struct replay *replay, const struct machine *recorded,
		       const struct event_types *types, bool all_formats)
{
	bool is_host = !replay->machines.count && !replay->recording->is_guest_alone;
	struct replay_machine *machine = vec_add(&replay->machines);

	if (!machine)
		return -1;
	*machine = (struct replay_machine){
		.recorded = recorded,
		.tep = all_formats ? dat_load_formats(recorded->file, NULL)
				   : event_formats_load(recorded->file),
		.span = SPAN_EMPTY,
		.types = types,
	};
	if (!machine->tep || event_kinds_find(&machine->kinds, machine->tep, types, is_host) ||
	    vec_extend(&machine->cpus, recorded->file->cpu_count) ||
	    vec_extend(&machine->histories, recorded->file->cpu_count))
		return -1;
	return dat_load_names(recorded->file, machine->tep, PART_CMDLINES);
}

static int open_tables(struct replay *replay)
{
	vec_for_each(each, &replay->vcpus) {
		struct replay_vcpu *vcpu = *each;
		const struct guest_evidence *guest = vcpu->vm->guest;

		if (!guest || !vcpu->selected)
			continue;
		vcpu->table = alloc_zeroed(1, sizeof(*vcpu->table));
		if (!vcpu->table || table_reader_open(vcpu->table, guest, vcpu->cpu,
						      vcpu->vm->verdict->cpus.at[vcpu->cpu].tid,
						      shown_times_of(guest->machine)))
			return -1;
	}
	return 0;
}

/* As stock trace-cmd shows it, on any CPU. */
static struct span shifted_span(const struct machine *guest, struct span guest_raw)
{
	struct span span = SPAN_EMPTY;

	for (unsigned int cpu = 0; !span_is_empty(guest_raw) && cpu < guest->file->cpu_count;
	     cpu++) {
		const int64_t ends[] = { guest_raw.min, guest_raw.max };
		size_t hint = 0;

		for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
			span = span_join(span,
					 span_of(time_clamp((int64_t)stock_shift(
						 &guest->timing.shift, cpu, ends[i], &hint))));
	}
	return span;
}

int replay_open(struct replay *replay, const struct pass *pass, const struct filter *filter,
		bool all_formats)
{
	const struct recording *recording = &pass->recording;
	struct span host_raw = pass->timelines.host.host_raw;

	*replay = (struct replay){ .recording = recording,
				   .host = &pass->timelines.host,
				   .clock = *pass_clock(pass),
				   .filter = *filter };
	replay->timing = host_clock_timing(&replay->clock, recording);
	if (add_machine(replay, recording_host(recording), &replay->host->types, all_formats))
		return -1;
	vec_for_each(guest, &pass->evidence.guests) {
		if (add_machine(replay, guest->machine, &guest->timeline->types, all_formats))
			return -1;
	}
	if (recording->is_guest_alone)
		host_raw = shifted_span(recording_host(recording), host_raw);
	if (!span_is_empty(host_raw))
		replay->machines.at[0].span = (struct span){ replay_time(replay, host_raw.min),
							     replay_time(replay, host_raw.max) };
	exit_reasons_open(&replay->reasons, recording_host(recording)->file,
			  replay->machines.at[0].tep);
	if (vms_find(replay, pass))
		return -1;
	replay->records_msrs = replay_was_recorded(replay, 0, ROLE_MSR, "kvm_msr");
	if (replay->reasons.layout == LAYOUT_UNKNOWN && replay_has(replay, 0, ROLE_EXIT) &&
	    replay->vms.count &&
	    note(&replay->notes,
		 "kvm_exit has a layout that is neither x86's nor arm64's, so exit reasons "
		 "are unknown and halts count as exit handling"))
		return -1;
	return all_formats ? open_tables(replay) : 0;
}

bool replay_was_recorded(const struct replay *replay, size_t index, enum event_role role,
			 const char *event)
{
	const struct replay_machine *machine = &replay->machines.at[index];
	const struct stored *stored = &machine->recorded->stored;

	return replay_has(replay, index, role) || stored_has_silent_event(stored, event) ||
	       (stored_is_own_recording(stored) && dat_event_type(machine->tep, event) >= 0);
}

/* From the facts, or else from trace-cmd's "Linux NAME RELEASE MACHINE". */
static int kernel_of(const struct replay *replay, const struct replay_machine *machine)
{
	const char *name = machine == replay->machines.at ? "" : machine->recorded->name;
	struct long_text release =
		fact_text(facts_find(&replay->facts, name, "machine", ""), "kernel");
	char *at = release.text;
	long major;

	vec_for_each(option, &machine->recorded->file->options) {
		if (option->id != OPTION_UNAME || *at)
			continue;
		text_clean(release.text, sizeof(release.text), (const char *)option->data,
			   option->size);
		for (int word = 0; word < 2 && strchr(at, ' '); word++)
			at = strchr(at, ' ') + 1;
	}
	major = strtol(at, &at, 10);
	return *at == '.' && major > 0 && major < 100
		       ? (int)(major * 100 + strtol(at + 1, NULL, 10) % 100)
		       : 0;
}

/* A guest's recording has a timer's expiry in place of its handler's entry. */
static bool lacks_timer_entry(const struct replay *replay, size_t machine)
{
	const struct event_kinds *kinds = &replay->machines.at[machine].kinds;

	return kinds->has_timer_exit && !kinds->has_timer_entry &&
	       !replay_has(replay, machine, ROLE_TIMER);
}

int replay_find_functions(struct replay *replay)
{
	static const char *const names[FUNCTIONS] = {
		"hrtimer_wakeup",
		"sched_cfs_period_timer",
		"sched_rt_period_timer",
		"dl_task_timer",
		[FUNCTION_FIRST_LOCK] = "queued_spin_lock_slowpath",
		"native_queued_spin_lock_slowpath",
		"__pv_queued_spin_lock_slowpath",
		"kvm_wait",
		[FUNCTION_FIRST_IPI] = "smp_call_function_many_cond",
		"smp_call_function_many",
		"smp_call_function_single",
	};

	vec_for_each(machine, &replay->machines) {
		size_t index = machine - replay->machines.at;

		if (machine->vm && !machine->vm->selected)
			continue;
		for (int function = 0; function < FUNCTIONS; function++)
			machine->functions[function] =
				(struct dat_symbol){ .name = names[function] };
		if (dat_find_symbols(machine->recorded->file, machine->functions, FUNCTIONS) < 0)
			return -1;
		for (int function = FUNCTION_FIRST_LOCK; function < FUNCTIONS; function++)
			machine->has_symbols |= machine->functions[function].start != 0;
		machine->kernel = kernel_of(replay, machine);
		machine->shows_timers =
			replay_has(replay, index, ROLE_TIMER) &&
			replay_was_recorded(replay, index, ROLE_TIMER_START, "hrtimer_start");
		machine->shows_interrupts =
			replay_has(replay, index, ROLE_INTERRUPT_EXIT) &&
			!lacks_timer_entry(replay, index) &&
			replay_was_recorded(replay, index, ROLE_SOFTIRQ_ENTRY, "softirq_entry");
	}
	replay->shows_injections =
		replay_was_recorded(replay, 0, ROLE_MSI, "kvm_msi_set_irq") ||
		replay_was_recorded(replay, 0, ROLE_ACCEPT_IRQ, "kvm_apic_accept_irq");
	replay->shows_unmapping =
		replay_was_recorded(replay, 0, ROLE_UNMAP, "kvm_unmap_hva_range") &&
		replay_was_recorded(replay, 0, ROLE_FAST_FAULT, "fast_page_fault") &&
		replay_was_recorded(replay, 0, ROLE_ASYNC_FAULT, "kvm_try_async_get_page");
	replay->shows_runs = replay_was_recorded(replay, 0, ROLE_RUN, "kvm_fpu");
	replay->shows_drops = replay_was_recorded(replay, 0, ROLE_PACKET_DROPPED, "kfree_skb");
	replay->has_smt_off = !fact_number(facts_find(&replay->facts, "", "machine", ""), "smt", 1);
	return 0;
}

int replay_load_symbols(struct replay *replay)
{
	vec_for_each(machine, &replay->machines) {
		if (dat_load_names(machine->recorded->file, machine->tep, PART_KALLSYMS) ||
		    dat_load_names(machine->recorded->file, machine->tep, PART_PRINTK))
			return -1;
		machine->has_loaded_symbols = true;
	}
	return 0;
}

struct span replay_span(const struct replay *replay)
{
	struct span span = SPAN_EMPTY;

	vec_for_each(machine, &replay->machines)
		span = span_join(span, machine->span);
	return span;
}

struct short_text replay_time_text(const struct replay *replay, int64_t time)
{
	return time_text(time, replay_counts_cycles(replay));
}

struct short_text replay_duration_text(const struct replay *replay, int64_t duration)
{
	struct short_text out;

	if (!replay_counts_cycles(replay))
		return duration_text(duration, false);
	snprintf(out.text, sizeof(out.text), "%" PRId64 " cyc", duration);
	return out;
}

void replay_close(struct replay *replay)
{
	dat_stream_close(&replay->stream);
	replay_forget(replay);
	vec_for_each(machine, &replay->machines) {
		tep_free(machine->tep);
		event_kinds_free(&machine->kinds);
		vec_free(&machine->cpus);
		vec_free(&machine->histories);
		vec_free(&machine->stacks);
		index_free(&machine->stack_by_hash);
	}
	vec_free(&replay->machines);
	vec_for_each(vm, &replay->vms) {
		vec_for_each(vcpu, &vm->cpus) {
			if (vcpu->table)
				table_reader_close(vcpu->table);
			free(vcpu->table);
		}
		vec_free(&vm->cpus);
	}
	vec_free(&replay->vms);
	facts_free(&replay->facts);
	index_free(&replay->process_by_tid);
	vec_free(&replay->vcpus);
	index_free(&replay->vcpu_by_tid);
	vec_free(&replay->latest_vcpus);
	names_free(&replay->names);
	index_free(&replay->exit_names);
	exit_reasons_close(&replay->reasons);
	notes_free(&replay->notes);
}
