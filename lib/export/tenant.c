// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "export/tenant.h"

bool tenant_is_asked_for(const struct replay *replay)
{
	return replay->filter.guest && replay->vms.count > 1;
}

static bool is_hidden(const struct tenant *tenant, uint64_t tid)
{
	return index_find(&tenant->hidden_tids, tid) != INDEX_NONE;
}

/* They tell who had a CPU, or come from interrupts that merely happened to meet that thread. */
static bool tells_of_cpu(const struct tep_event *format)
{
	static const char *const systems[] = { "sched", "irq",	 "irq_vectors",
					       "nmi",	"power", "timer" };

	for (size_t i = 0; i < ARRAY_SIZE(systems); i++) {
		if (!strcmp(format->system, systems[i]))
			return true;
	}
	return false;
}

/* A field such as next_comm has its task in next_pid. */
static bool names_hidden_task(const struct tenant *tenant, struct tep_event *format,
			      const struct tep_format_field *field, const struct dat_event *event,
			      bool big_endian)
{
	int prefix = (int)strlen(field->name) - (int)strlen("comm");
	const struct tep_format_field *pid;
	char name[64];

	if (prefix < 0 || strcmp(field->name + prefix, "comm") != 0)
		return false;
	snprintf(name, sizeof(name), "%.*spid", prefix, field->name);
	pid = tep_find_field(format, name) ?: tep_find_field(format, "pid");
	return is_hidden(tenant,
			 pid ? dat_field_value(event, (struct dat_field){ pid->offset, pid->size },
					       big_endian)
			     : (uint64_t)dat_event_pid(event, big_endian));
}

/* Where a string is. One without a size goes on to the event's end. */
static struct dat_field place_of(const struct tep_format_field *field,
				 const struct dat_event *event, bool big_endian)
{
	struct dat_field place = { field->offset, field->size };

	if (field->flags & TEP_FIELD_IS_DYNAMIC) {
		uint64_t word = dat_field_value(event, place, big_endian);

		place = (struct dat_field){ word & UINT16_MAX, word >> 16 & UINT16_MAX };
		place.offset +=
			field->flags & TEP_FIELD_IS_RELATIVE ? field->offset + field->size : 0;
	} else if (!place.size) {
		place.size = event->size - MIN(place.offset, event->size);
	}
	return dat_has_field(event, place) ? place : (struct dat_field){ 0 };
}

/* A device, a cgroup or a marker may be named after a VM. A short name counts only as a whole word.
 */
static void blot_out_names(const struct tenant *tenant, char *text, size_t size)
{
	vec_for_each(name, &tenant->hidden_names) {
		size_t length = strlen(name->text);

		for (char *at = text; (at = memmem(at, text + size - at, name->text, length));
		     at++) {
			if ((at == text || !isalpha((unsigned char)at[-1])) &&
			    (at + length == text + size || !isalnum((unsigned char)at[length])))
				memset(at, 'x', length);
		}
	}
}

static bool edit_event(void *context, const struct dat_event *event, uint8_t *bytes)
{
	const struct tenant *tenant = context;
	bool big_endian = recording_host(tenant->replay->recording)->file->big_endian;
	struct tep_event *format = dat_event_format(tenant->tep, event);

	if (!format ||
	    (is_hidden(tenant, dat_event_pid(event, big_endian)) && !tells_of_cpu(format)))
		return false;
	for (const struct tep_format_field *field = format->format.fields; field;
	     field = field->next) {
		struct dat_field place;
		char *text;

		if (!(field->flags & TEP_FIELD_IS_STRING) && field->size)
			continue;
		place = place_of(field, event, big_endian);
		text = (char *)bytes + place.offset;
		if (place.size && names_hidden_task(tenant, format, field, event, big_endian)) {
			memset(text, 0, place.size);
			snprintf(text, place.size, "%s", HIDDEN_TASK);
		}
		blot_out_names(tenant, text, place.size);
	}
	return true;
}

static int hide_name(struct tenant *tenant, const char *name)
{
	bool is_number = !name[strspn(name, "0123456789")];

	return is_number || !strcmp(name, tenant->vm->name) || !strcmp(name, tenant->vm->title)
		       ? 0
		       : vec_push(&tenant->hidden_names, clean(name));
}

/* Without facts, a thread's name tells whose it is, and the replay has seen each. */
static int find_hidden_threads(struct tenant *tenant, struct replay *replay)
{
	int ret = 0;

	index_for_each(slot, &replay->process_by_tid) {
		if (!ret && replay_vmm_of(replay, (int32_t)slot->key) != tenant->vm->pid)
			ret = index_set(&tenant->hidden_tids, slot->key, 0);
	}
	vec_for_each(vcpu, &replay->vcpus) {
		if (!ret && (*vcpu)->vm != tenant->vm && (*vcpu)->tid > 0)
			ret = index_set(&tenant->hidden_tids, (*vcpu)->tid, 0);
	}
	for (size_t i = 0; !ret && i < replay->machines.at->threads.count; i++) {
		const struct thread *thread =
			replay_describe(replay, 0, replay->machines.at->threads.at[i]->task.pid);

		if (!thread || (thread->owner && thread->owner != tenant->vm))
			ret = thread ? index_set(&tenant->hidden_tids, thread->task.pid, 0) : -1;
	}
	return ret;
}

int tenant_open(struct tenant *tenant, struct replay *replay)
{
	*tenant = (struct tenant){ replay, .editor = { edit_event, tenant } };
	vec_for_each(vm, &replay->vms)
		tenant->vm = vm->selected ? vm : tenant->vm;
	if (!tenant->vm)
		return fail("there is no such guest");
	vec_for_each(vm, &replay->vms) {
		if (vm != tenant->vm &&
		    (hide_name(tenant, vm->name) || hide_name(tenant, vm->title)))
			return -1;
	}
	tenant->tep = dat_load_formats(recording_host(replay->recording)->file, NULL);
	return tenant->tep ? find_hidden_threads(tenant, replay) : -1;
}

void tenant_close(struct tenant *tenant)
{
	index_free(&tenant->hidden_tids);
	vec_free(&tenant->hidden_names);
	if (tenant->tep)
		tep_free(tenant->tep);
}
