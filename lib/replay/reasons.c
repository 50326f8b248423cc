// SPDX-License-Identifier: LGPL-2.1-or-later
#include <strings.h>

#include "base/fail.h"
#include "replay/reasons.h"

#define X86_KIND_INTEL 1
#define INTEL_BASIC_REASON 0xffff /* higher bits are flags, such as a bus lock */
#define ARM64_KIND_TRAP 2

void exit_reasons_open(struct exit_reasons *reasons, const struct dat_file *file,
		       struct tep_handle *tep)
{
	static const struct {
		enum exit_layout layout;
		const char *reason, *kind, *rip;
	} layouts[] = {
		{ LAYOUT_X86, "exit_reason", "isa", "guest_rip" },
		{ LAYOUT_ARM64, "esr_ec", "ret", "vcpu_pc" },
		{ LAYOUT_ARM64, "exit_reason", "idx", "vcpu_pc" },
	};

	*reasons = (struct exit_reasons){ file, tep, .layout = LAYOUT_UNKNOWN };
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		struct dat_field reason = dat_find_field(tep, "kvm_exit", layouts[i].reason);
		struct dat_field rip = dat_find_field(tep, "kvm_exit", layouts[i].rip);

		if (reason.size && rip.size)
			*reasons = (struct exit_reasons){
				file,
				tep,
				layouts[i].layout,
				reason,
				rip,
				.kind = dat_find_field(tep, "kvm_exit", layouts[i].kind),
				.name = dat_find_field(tep, "kvm_exit", "reason_name")
			};
	}
}

void exit_reasons_close(struct exit_reasons *reasons)
{
	names_free(&reasons->names);
	index_free(&reasons->by_code);
}

/* The number of the name that @text has between @before and @after, or else of @reason in hex. */
static int name_between(struct names *names, const char *text, const char *before,
			const char *after, uint32_t reason)
{
	const char *from = strstr(text, before),
		   *to = from ? strstr(from + strlen(before), after) : NULL;
	char number[16];

	if (to && to > from + strlen(before))
		return names_intern(names, from + strlen(before), to - from - strlen(before));
	snprintf(number, sizeof(number), "0x%x", reason);
	return names_intern(names, number, SIZE_MAX);
}

/*
 * Only the format's print rule has the names. x86 prints "... reason NAME rip ...", and arm64
 * "KIND: HSR_EC: CODE (NAME), ...", where the code means something only for a trap.
 */
static int name_reason(struct exit_reasons *reasons, struct dat_event event, uint32_t kind,
		       uint32_t reason)
{
	uint64_t place = dat_field_value(&event, reasons->name, reasons->file->big_endian);
	struct writer masked = { 0 };
	struct trace_seq text;
	int name;

	if (place >> 16 && (place & UINT16_MAX) + (place >> 16) <= event.size)
		return names_intern(&reasons->names,
				    (const char *)event.data + (place & UINT16_MAX), place >> 16);
	put_bytes(&masked, event.data, event.size);
	if (masked.failed)
		return -1;
	if (reasons->reason.size == sizeof(reason) && dat_has_field(&event, reasons->reason))
		store_uint(masked.bytes.at + reasons->reason.offset, sizeof(reason),
			   reasons->file->big_endian, reason);
	event.data = masked.bytes.at;
	trace_seq_init(&text);
	dat_print_event(reasons->file, reasons->tep, &event, &text);
	if (reasons->layout == LAYOUT_X86)
		name = name_between(&reasons->names, text.buffer, "reason ", " rip", reason);
	else if (kind == ARM64_KIND_TRAP || !reasons->kind.size)
		name = name_between(&reasons->names, text.buffer, "(", ")", reason);
	else
		name = name_between(&reasons->names, text.buffer, "", ":", kind);
	trace_seq_destroy(&text);
	vec_free(&masked.bytes);
	return name;
}

static enum exit_class class_of(const char *reason)
{
	static const struct {
		const char *reason;
		enum exit_class class;
	} classes[] = {
		{ "hlt", EXIT_HALT },
		{ "idle-halt", EXIT_HALT },
		{ "idle_hlt", EXIT_HALT },
		{ "wfx", EXIT_HALT },
		{ "pause", EXIT_PAUSE },
		{ "pause_instruction", EXIT_PAUSE },
		{ "smi", EXIT_SMI },
		{ "exception_nmi", EXIT_EXCEPTION },
		{ "msr", EXIT_MSR_WRITE },
		{ "msr_write", EXIT_MSR_WRITE },
		{ "io", EXIT_PORT },
		{ "io_instruction", EXIT_PORT },
		{ "ept_misconfig", EXIT_MMIO },
		{ "ept_violation", EXIT_MEMORY },
		{ "iabt_low", EXIT_MEMORY },
		{ "npf", EXIT_NESTED_FAULT },
		{ "dabt_low", EXIT_DATA_ABORT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
		if (!strcasecmp(reason, classes[i].reason))
			return classes[i].class;
	}
	return EXIT_OTHER;
}

int exit_reason_of(struct exit_reasons *reasons, const struct dat_event *event,
		   enum exit_class *class)
{
	uint32_t kind = dat_field_value(event, reasons->kind, reasons->file->big_endian);
	uint32_t reason = dat_field_value(event, reasons->reason, reasons->file->big_endian);
	size_t known;
	int name;

	if (reasons->layout == LAYOUT_X86 && kind == X86_KIND_INTEL)
		reason &= INTEL_BASIC_REASON;
	known = index_find(&reasons->by_code, (uint64_t)kind << 32 | reason);
	if (known != INDEX_NONE) {
		*class = known % EXIT_CLASSES;
		return (int)(known / EXIT_CLASSES);
	}
	*class = EXIT_OTHER;
	if (reasons->by_code.count >= NAMES_MAX)
		return names_intern(&reasons->names, NAME_OTHERS, SIZE_MAX);
	name = reasons->layout == LAYOUT_UNKNOWN
		       ? names_intern(&reasons->names, "(unknown)", SIZE_MAX)
		       : name_reason(reasons, *event, kind, reason);
	if (name < 0)
		return -1;
	*class = class_of(names_text(&reasons->names, name));
	reasons->has_halts |= *class == EXIT_HALT;
	return index_set(&reasons->by_code, (uint64_t)kind << 32 | reason,
			 EXIT_CLASSES * name + *class)
		       ? -1
		       : name;
}

struct short_text exit_text(const struct exit_reasons *reasons, int reason,
			    struct exit_detail detail)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%.40s%s%.50s", names_text(&reasons->names, reason),
		 detail.kind ? " " : "", detail_text(detail).text);
	return out;
}
