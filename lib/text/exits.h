/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to text/: kvm_entry and kvm_exit, on x86 and on arm64. */
#ifndef TEXT_EXITS_H
#define TEXT_EXITS_H

#include "text/fields.h"

enum exit_field {
	EXIT_FIELD_REASON,
	EXIT_FIELD_RIP,
	EXIT_FIELD_NAME,
	EXIT_FIELD_INFO1,
	EXIT_FIELD_INFO2,
	EXIT_FIELD_EXCEPTION,
};

bool parse_kvm_entry(const char *text, struct field_value *values, struct text_context *context);
bool parse_kvm_exit(const char *text, struct field_value *values, struct text_context *context);

#endif
