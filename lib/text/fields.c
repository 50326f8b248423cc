// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "text/exits.h"

#define STATE_PREEMPTED 0x100
#define MINOR_BITS 20

/* A task's name can hold any label, so the last one counts. */
static const char *find_last(const char *text, const char *end, const char *label)
{
	const char *found = NULL;

	for (const char *at = text; (at = memmem(at, end - at, label, strlen(label))); at++)
		found = at;
	return found;
}

/* "comm=NAME pid=N prio=N", with @side before each label. Returns where that ends, or NULL. */
static const char *parse_labelled_task(const char *text, const char *end, const char *side,
				       struct field_value task[3])
{
	const char *comm = text + strlen(side) + strlen("comm="),
		   *pid = comm < end ? find_last(comm, end, "pid=") : NULL;

	if (!pid || pid < comm + strlen(side) + 1 ||
	    !number_after(pid, "pid=", 10, &task[1].number))
		return NULL;
	task[0].text = (struct piece_of_line){ comm, pid - strlen(side) - 1 - comm };
	if (!number_after(pid, "prio=", 10, &task[2].number))
		task[2].number = INT16_MIN;
	return pid;
}

/* "NAME:PID [PRIO]", from the plugins of trace-cmd and perf. Returns where that ends, or NULL. */
static const char *parse_short_task(const char *text, const char *end, struct field_value task[3])
{
	const char *prio = find_last(text, end, " ["),
		   *pid = prio ? memrchr(text, ':', prio - text) : NULL;

	if (!pid || !number_after(pid, ":", 10, &task[1].number) ||
	    !number_after(prio, "[", 10, &task[2].number))
		return NULL;
	task[0].text = (struct piece_of_line){ text, pid - text };
	return strchr(prio, ']');
}

static const char *parse_task(const char *text, const char *end, const char *side,
			      struct field_value task[3])
{
	return starts_with(text, side) && starts_with(text + strlen(side), "comm=")
		       ? parse_labelled_task(text, end, side, task)
		       : parse_short_task(text, end, task);
}

/* "R+", "D|K" or a number. trace-cmd's plugin has x and W for the last two bits. */
static uint64_t parse_state(const char *text, const char *end)
{
	static const char letters[] = "SDTtXZPI", plugin_letters[] = "SDTtXZxW";
	uint64_t state = 0;

	if (isdigit((unsigned char)*text))
		return strtoull(text, NULL, 0);
	for (; text < end; text++) {
		for (size_t bit = 0; bit < strlen(letters); bit++)
			state |= (uint64_t)(*text == letters[bit] || *text == plugin_letters[bit])
				 << bit;
		state |= *text == '+' ? STATE_PREEMPTED : 0;
	}
	return state;
}

/* Old kernels' context_switch has "PID:PRIO:STATE" for each task, and no name. */
static bool parse_nameless_task(const char *text, struct field_value task[3])
{
	task[0].text = (struct piece_of_line){ UNKNOWN_COMM, strlen(UNKNOWN_COMM) };
	return number_after(text, "", 10, &task[1].number) &&
	       number_after(text, ":", 10, &task[2].number);
}

static bool parse_switch(const char *text, struct field_value *values, struct text_context *context)
{
	const char *arrow = strstr(text, " ==> "), *state = arrow, *next;

	(void)context;
	if (!arrow)
		return false;
	next = arrow + strlen(" ==> ");
	if (!(parse_task(text, arrow, "prev_", values) &&
	      parse_task(next, next + strlen(next), "next_", values + 4)) &&
	    !(parse_nameless_task(text, values) && parse_nameless_task(next, values + 4)))
		return false;
	while (state > text && state[-1] == ' ')
		state--;
	while (state > text && !strchr(" =:", state[-1]))
		state--;
	values[3].number = parse_state(state, arrow);
	return true;
}

static bool parse_wakeup(const char *text, struct field_value *values, struct text_context *context)
{
	const char *rest = parse_task(text, text + strlen(text), "", values);

	(void)context;
	return rest && (number_after(rest, "target_cpu=", 10, &values[3].number) ||
			number_after(rest, "CPU:", 10, &values[3].number));
}

static bool parse_migration(const char *text, struct field_value *values,
			    struct text_context *context)
{
	const char *rest = parse_task(text, text + strlen(text), "", values);

	(void)context;
	return rest && number_after(rest, "dest_cpu=", 10, &values[3].number);
}

static bool parse_irq(const char *text, struct field_value *values, struct text_context *context)
{
	const char *name = strstr(text, " name=");

	(void)context;
	if (name)
		values[1].text = (struct piece_of_line){ name + strlen(" name="),
							 strlen(name) - strlen(" name=") };
	return name && number_after(text, "irq=", 10, &values[0].number);
}

/* The kernel may hide the timer's address; the function is a name, or else an address. */
static bool parse_timer(const char *text, struct field_value *values, struct text_context *context)
{
	const char *function = strstr(text, "function=");
	const struct listed_name *listed;

	if (!number_after(text, "hrtimer=", 16, &values[0].number))
		values[0].number = 0;
	if (!number_after(text, " now=", 10, &values[1].number) &&
	    !number_after(text, " expires=", 10, &values[1].number))
		return false;
	if (!function || number_after(function, "function=0x", 16, &values[2].number))
		return true;
	function += strlen("function=");
	listed = name_list_find(&context->timer_functions,
				(struct piece_of_line){ function, strcspn(function, "/+ ") });
	values[2].number =
		listed ? timer_function_address(listed - context->timer_functions.names.at) : 0;
	return true;
}

/* "MAJOR,MINOR RWBS [BYTES ](COMMAND) SECTOR + COUNT" */
static bool parse_request(const char *text, struct field_value *values,
			  struct text_context *context)
{
	uint64_t minor;

	(void)context;
	if (!number_after(text, "", 10, &values[0].number) || !number_after(text, ",", 10, &minor))
		return false;
	values[0].number = values[0].number << MINOR_BITS | minor;
	return number_after(text, ") ", 10, &values[1].number);
}

static bool parse_contention(const char *text, struct field_value *values,
			     struct text_context *context)
{
	static const char *const flags[] = { "SPIN", "READ", "WRITE", "RT", "PERCPU", "MUTEX" };

	(void)context;
	text = strstr(text, "(flags=");
	for (size_t bit = 0; text && bit < ARRAY_SIZE(flags); bit++)
		values[0].number |= (uint64_t)(strstr(text, flags[bit]) != NULL) << bit;
	return text;
}

static bool parse_userspace(const char *text, struct field_value *values,
			    struct text_context *context)
{
	(void)context;
	if (strstr(text, "restart") || strstr(text, "error")) {
		values[1].number =
			number_after(text, "(", 10, &values[1].number) ? -values[1].number : 0;
		return values[1].number;
	}
	return number_after(text, "(", 10, &values[0].number) ||
	       number_after(text, "reason ", 10, &values[0].number);
}

static bool parse_packet(const char *text, struct field_value *values, struct text_context *context)
{
	const char *name = text + strlen("dev=");

	(void)context;
	if (!starts_with(text, "dev="))
		return false;
	values[0].text = (struct piece_of_line){ name, strcspn(name, " ") };
	return number_after(text, "queue_mapping=", 10, &values[1].number) &&
	       number_after(text, " len=", 10, &values[2].number) &&
	       number_after(text, "skbaddr=", 16, &values[3].number);
}

static bool parse_fpu(const char *text, struct field_value *values, struct text_context *context)
{
	(void)context;
	values[0].number = starts_with(text, "load");
	return !strchr(text, '=');
}

/* Some versions of trace-cmd cannot print the letter. Such a line must not pass for a WFI. */
static bool parse_wfx(const char *text, struct field_value *values, struct text_context *context)
{
	(void)context;
	values[0].number = strstr(text, " wfe ") != NULL;
	return values[0].number || strstr(text, " wfi ");
}

/* clang-format off */
#define DECIMAL(name, label) { name, FIELD_DECIMAL, label }
#define HEX(name, label) { name, FIELD_HEX, label }
#define TASK(side) { side "comm", FIELD_COMM, NULL }, DECIMAL(side "pid", NULL), DECIMAL(side "prio", NULL)
#define TIMER(time) { HEX("hrtimer", NULL), DECIMAL(time, NULL), HEX("function", NULL) }
#define PACKET { { "name", FIELD_STRING, NULL }, DECIMAL("queue_mapping", NULL), DECIMAL("len", NULL), HEX("skbaddr", NULL) }
#define REQUEST { DECIMAL("dev", NULL), DECIMAL("sector", NULL) }

static const struct known_event known_events[] = {
	{ "sched_switch", parse_switch, { TASK("prev_"), DECIMAL("prev_state", NULL), TASK("next_") } },
	{ "sched_waking", parse_wakeup, { TASK(""), DECIMAL("target_cpu", NULL) } },
	{ "sched_wakeup", parse_wakeup, { TASK(""), DECIMAL("target_cpu", NULL) } },
	{ "sched_migrate_task", parse_migration, { TASK(""), DECIMAL("dest_cpu", NULL) } },
	{ "kvm_entry", parse_kvm_entry, { DECIMAL("vcpu_id", NULL) } },
	{ "kvm_exit", parse_kvm_exit, { DECIMAL("exit_reason", NULL), HEX("guest_rip", NULL),
		{ "reason_name", FIELD_STRING, NULL }, HEX("info1", NULL), HEX("info2", NULL), HEX("intr_info", NULL) } },
	{ "kvm_userspace_exit", parse_userspace, { DECIMAL("reason", NULL), DECIMAL("errno", NULL) } },
	{ "kvm_mmio", NULL, { HEX("gpa", "gpa ") } },
	{ "kvm_fast_mmio", NULL, { HEX("gpa", "gpa ") } },
	{ "kvm_fpu", parse_fpu, { DECIMAL("load", NULL) } },
	{ "kvm_pio", NULL, { HEX("port", " at ") } },
	{ "kvm_msr", NULL, { HEX("ecx", " ") } },
	{ "kvm_cpuid", NULL, { HEX("function", "func ") } },
	{ "kvm_hypercall", NULL, { HEX("nr", "nr ") } },
	{ "kvm_apic_accept_irq", NULL, { HEX("apicid", "apicid "), DECIMAL("vec", "vec ") } },
	{ "kvm_msi_set_irq", NULL, { DECIMAL("data", " vec ") } },
	{ "kvm_apic_ipi", NULL, { DECIMAL("icr_low", " vec ") } },
	{ "signal_generate", NULL, { DECIMAL("sig", "sig=") } },
	{ "kvm_unmap_hva_range", NULL, { HEX("start", "range: "), HEX("end", " -- ") } },
	{ "fast_page_fault", NULL, { HEX("old_spte", " old "), HEX("new_spte", " new ") } },
	{ "kvm_page_fault", NULL, { HEX("fault_address", "address ") } },
	{ "kvm_write_tsc_offset", NULL,
		{ DECIMAL("previous_tsc_offset", "prev="), DECIMAL("next_tsc_offset", "next=") } },
	{ "kvm_wfx_arm64", parse_wfx, { DECIMAL("is_wfe", NULL) } },
	{ "kvm_hvc_arm64", NULL, { HEX("r0", "r0: ") } },
	{ "irq_handler_entry", parse_irq, { DECIMAL("irq", NULL), { "name", FIELD_STRING, NULL } } },
	{ "softirq_entry", NULL, { DECIMAL("vec", "vec=") } },
	{ "nmi_handler", NULL, { DECIMAL("delta_ns", "delta_ns: ") } },
	{ "cpu_idle", NULL, { DECIMAL("state", "state=") } },
	{ "hrtimer_start", parse_timer, TIMER("expires") },
	{ "hrtimer_expire_entry", parse_timer, TIMER("now") },
	{ "block_rq_issue", parse_request, REQUEST },
	{ "block_rq_complete", parse_request, REQUEST },
	{ "net_dev_start_xmit", parse_packet, PACKET },
	{ "netif_receive_skb_entry", parse_packet, PACKET },
	{ "napi_gro_receive_entry", parse_packet, PACKET },
	{ "consume_skb", NULL, { HEX("skbaddr", "skbaddr=") } },
	{ "kfree_skb", NULL, { HEX("skbaddr", "skbaddr=") } },
	{ "napi_poll", NULL, { DECIMAL("work", " work "), DECIMAL("budget", " budget ") } },
	{ "tcp_probe", NULL, { HEX("sock_cookie", "sock_cookie="), DECIMAL("data_len", "data_len=") } },
	{ "tcp_rcv_space_adjust", NULL, { HEX("sock_cookie", "sock_cookie=") } },
	{ "contention_begin", parse_contention, { DECIMAL("flags", NULL) } },
};
/* clang-format on */

const struct known_event *known_event_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_events); i++) {
		if (!strcmp(name, known_events[i].name))
			return &known_events[i];
	}
	return NULL;
}

static bool parse_printed(const struct known_event *event, const char *text,
			  struct field_value *values, struct text_context *context)
{
	for (int i = 0; i < TEXT_FIELDS_MAX && event->fields[i].label; i++) {
		if (!number_after(text, event->fields[i].label,
				  event->fields[i].type == FIELD_HEX ? 16 : 10, &values[i].number))
			return false;
	}
	return !event->parse || event->parse(text, values, context);
}

bool known_event_parse(const struct known_event *event, const char *text,
		       struct field_value *values, struct text_context *context)
{
	return parse_printed(event, text, values, context) ||
	       raw_event_parse(event, text, values, context);
}

const char *known_field_name(const struct known_field *field, const struct text_context *context)
{
	if (context->lacks_exit_info && starts_with(field->name, "info"))
		return NULL;
	if (context->is_arm64 && !strcmp(field->name, "exit_reason"))
		return "esr_ec";
	return context->is_arm64 && !strcmp(field->name, "guest_rip") ? "vcpu_pc" : field->name;
}
