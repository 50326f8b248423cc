// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "text/exits.h"

#define AMD_PREFIX "EXIT_"
#define AMD_EXCEPTION_PREFIX "EXIT_EXCP_"
#define ISA_AMD 2
#define INTEL_REASON_MASK 0xffff

/* The plugin has names for all of AMD's numbers below this, so an unknown one there is Intel's. */
#define AMD_EXCEPTION_FIRST 0x40

/* clang-format off */
/* For texts that give only the number. Rare reasons keep it. */
static const char *const intel_names[] = {
	[0] = "EXCEPTION_NMI", [1] = "EXTERNAL_INTERRUPT", [7] = "INTERRUPT_WINDOW", [8] = "NMI_WINDOW",
	[10] = "CPUID", [12] = "HLT", [14] = "INVLPG", [15] = "RDPMC", [16] = "RDTSC", [18] = "VMCALL",
	[28] = "CR_ACCESS", [29] = "DR_ACCESS", [30] = "IO_INSTRUCTION", [31] = "MSR_READ",
	[32] = "MSR_WRITE", [40] = "PAUSE_INSTRUCTION", [43] = "TPR_BELOW_THRESHOLD",
	[44] = "APIC_ACCESS", [45] = "EOI_INDUCED", [48] = "EPT_VIOLATION", [49] = "EPT_MISCONFIG",
	[52] = "PREEMPTION_TIMER", [54] = "WBINVD", [55] = "XSETBV", [56] = "APIC_WRITE",
	[58] = "INVPCID", [62] = "PML_FULL",
};

static const char *const amd_names[] = {
	[0x60] = "interrupt", [0x61] = "nmi", [0x64] = "vintr", [0x72] = "cpuid", [0x77] = "pause",
	[0x78] = "hlt", [0x7b] = "io", [0x7c] = "msr", [0x81] = "hypercall", [0xa6] = "idle-halt",
	[0x400] = "npf",
};

/* arm64's kinds of exit, and the classes of a trap. */
static const char *const arm64_kinds[] = { "IRQ", "SERROR", "TRAP", "ILLEGAL" };
static const char *const arm64_classes[] = {
	[0x01] = "WFx", [0x07] = "FP_ASIMD", [0x16] = "HVC64", [0x17] = "SMC64", [0x18] = "SYS64",
	[0x19] = "SVE", [0x20] = "IABT_LOW", [0x24] = "DABT_LOW",
};
/* clang-format on */

/* trace-cmd's kvm plugin has names of its own. The rest of AMD's differ only in case and prefix. */
static const char *const kernel_names[][2] = {
	{ "PENDING_INTERRUPT", "INTERRUPT_WINDOW" },
	{ "EXIT_INTR", "interrupt" },
	{ "EXIT_IOIO", "io" },
	{ "EXIT_VMMCALL", "hypercall" },
	{ "EXIT_IDTR_READ", "read_idtr" },
	{ "EXIT_GDTR_READ", "read_gdtr" },
	{ "EXIT_LDTR_READ", "read_ldtr" },
	{ "EXIT_TR_READ", "read_rt" },
	{ "EXIT_IDTR_WRITE", "write_idtr" },
	{ "EXIT_GDTR_WRITE", "write_gdtr" },
	{ "EXIT_LDTR_WRITE", "write_ldtr" },
	{ "EXIT_TR_WRITE", "write_rt" },
	{ "EXIT_ERR", "invalid_guest_state" },
};

static void name_from(char name[TEXT_NAME_SIZE], uint64_t number, const char *const *names,
		      size_t count)
{
	if (number < count && names[number])
		snprintf(name, TEXT_NAME_SIZE, "%s", names[number]);
	else
		snprintf(name, TEXT_NAME_SIZE, "0x%llx", (unsigned long long)number);
}

static void name_by_number(char name[TEXT_NAME_SIZE], uint64_t number, bool is_amd)
{
	name_from(name, number, is_amd ? amd_names : intel_names,
		  is_amd ? ARRAY_SIZE(amd_names) : ARRAY_SIZE(intel_names));
}

/* Below its exceptions, AMD has only the reads and writes of CR0, CR3, CR4, CR8 and DR0 to DR7. */
static bool may_be_amds(uint64_t number)
{
	return number >= AMD_EXCEPTION_FIRST || (UINT64_C(0x00ff00ff01190119) >> number & 1);
}

static void name_as_kernel(char name[TEXT_NAME_SIZE], const char *text)
{
	struct piece_of_line word = { text, strcspn(text, " ") };
	int length = (int)word.length;
	uint64_t number;

	for (size_t i = 0; i < ARRAY_SIZE(kernel_names); i++) {
		if (piece_is(word, kernel_names[i][0])) {
			snprintf(name, TEXT_NAME_SIZE, "%s", kernel_names[i][1]);
			return;
		}
	}
	if (starts_with(text, "UNKNOWN (") && number_after(text, "(", 10, &number)) {
		name_by_number(name, number, number >= AMD_EXCEPTION_FIRST);
	} else if (starts_with(text, AMD_EXCEPTION_PREFIX)) {
		snprintf(name, TEXT_NAME_SIZE, "%.*s excp",
			 length - (int)strlen(AMD_EXCEPTION_PREFIX),
			 text + strlen(AMD_EXCEPTION_PREFIX));
	} else if (starts_with(text, AMD_PREFIX)) {
		snprintf(name, TEXT_NAME_SIZE, "%.*s", length - (int)strlen(AMD_PREFIX),
			 text + strlen(AMD_PREFIX));
		for (char *at = name; *at; at++)
			*at = (char)tolower((unsigned char)*at);
	} else {
		/* Intel's further words are flags. */
		snprintf(name, TEXT_NAME_SIZE, "%.*s%s", length, text,
			 starts_with(text + length, " excp") ? " excp" : "");
	}
}

static bool take_reason(struct piece_of_line name, struct field_value *values,
			struct text_context *context)
{
	const struct listed_name *listed =
		name.length ? name_list_find(&context->reasons, name) : NULL;

	if (!listed)
		return false;
	values[EXIT_FIELD_REASON].number = listed - context->reasons.names.at;
	values[EXIT_FIELD_NAME].text = (struct piece_of_line){ listed->text, strlen(listed->text) };
	return true;
}

/* Given the guest's file too, trace-cmd prints "rip 0x... FUNCTION+0x...". */
static void note_function(const char *rip_text, uint64_t rip, struct text_context *context)
{
	const char *name = rip_text + strcspn(rip_text, " "), *plus;
	struct listed_name *function;
	uint64_t offset;

	name += *name == ' ';
	plus = name + strcspn(name, "+ ");
	if (!starts_with(plus, "+0x") || !number_after(plus, "+", 16, &offset) || offset > rip)
		return;
	function = name_list_find(&context->guest_functions,
				  (struct piece_of_line){ name, plus - name });
	if (function && (!function->start || function->start == rip - offset)) {
		function->start = rip - offset;
		function->end = MAX(function->end, rip + 1);
	}
}

/* "[vcpu N ]reason NAME rip 0x... ", then "info1 0x... info2 0x..." or "info A B" */
static bool parse_x86_exit(const char *reason, struct field_value *values,
			   struct text_context *context)
{
	const char *rip = strstr(reason, " rip "), *info = strstr(reason, " info ");
	uint64_t *first = &values[EXIT_FIELD_INFO1].number,
		 *second = &values[EXIT_FIELD_INFO2].number;
	char name[TEXT_NAME_SIZE];

	if (rip && number_after(rip, " rip ", 16, &values[EXIT_FIELD_RIP].number))
		note_function(rip + strlen(" rip "), values[EXIT_FIELD_RIP].number, context);
	context->lacks_exit_info |=
		info ? !number_after(info, " info ", 16, first) ||
				!number_after(info + strlen(" info "), " ", 16, second)
		     : !number_after(reason, " info1 ", 16, first) ||
				!number_after(reason, " info2 ", 16, second);
	number_after(reason, " intr_info ", 16, &values[EXIT_FIELD_EXCEPTION].number);
	name_as_kernel(name, reason);
	return take_reason((struct piece_of_line){ name, strlen(name) }, values, context);
}

/* Old kernels do not give the vendor. A number that both vendors have then stays a number. */
static bool parse_raw_x86_exit(const char *text, struct field_value *values,
			       struct text_context *context)
{
	const char *interrupt = strstr(text, " intr_info=");
	char name[TEXT_NAME_SIZE];
	uint64_t number, isa;
	bool is_amd;

	if (!raw_number(text, "exit_reason", FIELD_DECIMAL, &number, context))
		return false;
	/* The format has the prefix. */
	context->has_decimal_raw_fields |= interrupt && !starts_with(interrupt, " intr_info=0x") &&
					   !starts_with(text, "[FAILED");
	is_amd = raw_number(text, "isa", FIELD_DECIMAL, &isa, context)
			 ? isa == ISA_AMD
			 : number <= INTEL_REASON_MASK && may_be_amds(number);
	raw_number(text, "guest_rip", FIELD_HEX, &values[EXIT_FIELD_RIP].number, context);
	context->lacks_exit_info |=
		!raw_number(text, "info1", FIELD_HEX, &values[EXIT_FIELD_INFO1].number, context) ||
		!raw_number(text, "info2", FIELD_HEX, &values[EXIT_FIELD_INFO2].number, context);
	name_by_number(name, is_amd ? number : number & INTEL_REASON_MASK, is_amd);
	return take_reason((struct piece_of_line){ name, strlen(name) }, values, context);
}

static bool parse_raw_arm64_exit(const char *text, struct field_value *values,
				 struct text_context *context)
{
	char name[TEXT_NAME_SIZE];
	uint64_t kind, class;

	if (!raw_number(text, "ret", FIELD_DECIMAL, &kind, context) ||
	    !raw_number(text, "esr_ec", FIELD_HEX, &class, context) ||
	    !raw_number(text, "vcpu_pc", FIELD_HEX, &values[EXIT_FIELD_RIP].number, context))
		return false;
	context->is_arm64 = context->lacks_exit_info = true;
	name_from(name, kind, arm64_kinds, ARRAY_SIZE(arm64_kinds));
	if (!strcmp(name, "TRAP"))
		name_from(name, class, arm64_classes, ARRAY_SIZE(arm64_classes));
	return take_reason((struct piece_of_line){ name, strlen(name) }, values, context);
}

/* "[KIND: ]HSR_EC: CODE (NAME), PC: 0x...". The code means something only for a trap. */
static bool parse_arm64_exit(const char *text, struct field_value *values,
			     struct text_context *context)
{
	const char *name = strchr(text, '(');
	struct piece_of_line kind;

	/* trace-cmd's plugin first complains of x86's fields. */
	if (*text == '<' && strchr(text, '>'))
		text = strchr(text, '>') + 1;
	kind = (struct piece_of_line){ text, strcspn(text, ":") };
	if (!name || !number_after(name, "PC: ", 16, &values[EXIT_FIELD_RIP].number))
		return false;
	context->is_arm64 = context->lacks_exit_info = true;
	if (piece_is(kind, "TRAP") || memmem(kind.at, kind.length, "_EC", 3))
		kind = (struct piece_of_line){ name + 1, strcspn(name + 1, ")") };
	return take_reason(kind, values, context);
}

bool parse_kvm_exit(const char *text, struct field_value *values, struct text_context *context)
{
	const char *reason = strstr(text, "reason ");

	if (reason)
		return parse_x86_exit(reason + strlen("reason "), values, context);
	return strstr(text, "_EC: ") ? parse_arm64_exit(text, values, context)
				     : parse_raw_x86_exit(text, values, context) ||
					       parse_raw_arm64_exit(text, values, context);
}

/* arm64's has no vCPU id. */
bool parse_kvm_entry(const char *text, struct field_value *values, struct text_context *context)
{
	(void)context;
	if (!number_after(text, "vcpu ", 10, &values[0].number) &&
	    !number_after(text, "vcpu_id=", 0, &values[0].number))
		values[0].number = -1;
	return true;
}
