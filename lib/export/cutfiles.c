// SPDX-License-Identifier: LGPL-2.1-or-later
/* Writing a cut: each machine's events, and only what those events need. */
#include <errno.h>
#include <unistd.h>

#include "base/output.h"
#include "dat/copy.h"
#include "export/cut.h"
#include "export/tenant.h"

/* One machine's file in the cut. */
struct target {
	struct long_text path;
	struct output output;
	struct dat_window window;
	struct dat_excerpt excerpt;
	const struct tenant *tenant; /* of the host's file, in a tenant's view; or NULL */
	bool is_left_out; /* it is another tenant's */
};

struct survey {
	const struct replay *replay;
	struct target *targets;
	size_t machine; /* whose events are being seen */
	int exit_type;
};

static const struct dat_editor *editor_of(const struct target *target)
{
	return target->tenant ? &target->tenant->editor : NULL;
}

static int open_target(struct target *target, const struct replay *replay,
		       const struct machine *machine, const char *directory)
{
	snprintf(target->path.text, sizeof(target->path.text), "%s/%s", directory,
		 basename(machine->file->path));
	if (!access(target->path.text, F_OK))
		return fail("%s exists; cut into another directory", target->path.text);
	for (const struct machine *other = replay->recording->machines.at; other < machine;
	     other++) {
		if (!strcmp(basename(other->file->path), basename(machine->file->path)))
			return fail("two files are called %s; rename one",
				    basename(other->file->path));
	}
	return output_open(&target->output, target->path.text, OUTPUT_TRACE_DAT,
			   &replay->recording->inputs);
}

/* The address in a host's kvm_exit is named by the guest's symbols. */
static int see_exit(const struct survey *survey, const struct dat_event *event)
{
	const struct replay *replay = survey->replay;
	bool big_endian = recording_host(replay->recording)->file->big_endian;
	const struct replay_vcpu *vcpu = replay_find_vcpu(replay, dat_event_pid(event, big_endian));

	if (!vcpu || !vcpu->vm->guest)
		return 0;
	return dat_excerpt_add_code(&survey->targets[vcpu->vm->machine].excerpt,
				    dat_field_value(event, replay->reasons.rip, big_endian));
}

static int see_event(void *context, const struct dat_event *event)
{
	const struct survey *survey = context;

	if (!survey->machine && event->type == survey->exit_type && see_exit(survey, event))
		return -1;
	return dat_excerpt_add_event(&survey->targets[survey->machine].excerpt, event);
}

static int survey_events(const struct replay *replay, struct span kept, struct target *targets)
{
	const struct recording *recording = replay->recording;
	struct survey survey = { replay, targets, 0,
				 dat_event_type(replay->machines.at[0].tep, "kvm_exit") };
	int ret = 0;

	for (size_t i = 0; !ret && i < recording->machines.count; i++) {
		const struct machine *machine = &recording->machines.at[i];
		bool is_guest = i || recording->is_guest_alone;

		targets[i].window = (struct dat_window){ is_guest ? &machine->timing.shift : NULL,
							 &replay->timing, kept };
		ret = dat_excerpt_open(&targets[i].excerpt, machine->file);
	}
	if (!ret && targets->tenant) {
		targets->excerpt.renamed_pids = &targets->tenant->hidden_tids;
		targets->excerpt.new_name = HIDDEN_TASK;
	}
	for (; !ret && survey.machine < recording->machines.count; survey.machine++) {
		const struct target *target = &targets[survey.machine];

		if (!target->is_left_out)
			ret = dat_visit_window(recording->machines.at[survey.machine].file,
					       &target->window, editor_of(target), see_event,
					       &survey);
	}
	return ret;
}

/* That an event was recorded and did not fire is evidence, which its format no longer gives. */
static int add_silent_events(struct stored *stored, const struct dat_excerpt *excerpt)
{
	struct tep_handle *known = event_formats_load(excerpt->file);
	int ret = known ? 0 : -1;

	for (int i = 0; !ret && i < tep_get_events_count(known); i++) {
		const struct tep_event *format = tep_get_event(known, i);

		if (!dat_excerpt_has_type(excerpt, format->id))
			ret = stored_add_silent_event(stored, format->name);
	}
	tep_free(known);
	return ret;
}

static int narrow_facts(struct stored *stored, const struct target *target)
{
	const struct vm *tenant = target->tenant ? target->tenant->vm : NULL;
	struct writer text = WRITER_INIT;
	struct facts facts = { 0 };
	int ret = facts_parse(&facts, stored->facts) ||
		  facts_put_excerpt(&text, &facts, &target->excerpt.pids,
				    tenant ? &(struct facts_tenant){ tenant->pid, tenant->name }
					   : NULL);

	facts_free(&facts);
	free(stored->facts);
	stored->facts = NULL;
	ret = ret || stored_set_facts(stored, text.bytes.at, text.bytes.count);
	vec_free(&text.bytes);
	return ret ? -1 : 0;
}

static int add_own_option(dat_options_t *options, const struct machine *machine,
			  const struct target *target)
{
	struct writer writer = WRITER_INIT;
	struct stored stored = { 0 };
	int ret = stored_copy(&stored, &machine->stored);

	if (!ret && stored_is_own_recording(&stored))
		ret = add_silent_events(&stored, &target->excerpt);
	if (!ret && stored.facts)
		ret = narrow_facts(&stored, target);
	/* The options that a sync has replaced name every guest. */
	if (target->tenant) {
		dat_options_free(&stored.originals);
		stored.origin = (struct dat_origin){ 0 };
	}
	stored_put(&writer, &stored);
	if (!ret)
		ret = writer.failed ? fail("out of memory")
				    : dat_options_add(options, OPTION_TRACESYNC, writer.bytes.at,
						      writer.bytes.count);
	vec_free(&writer.bytes);
	stored_free(&stored);
	return ret;
}

static bool names_other_guest(const struct target *target, const struct dat_file *file,
			      const struct dat_option *option)
{
	const struct vm *vm = target->tenant ? target->tenant->vm : NULL;

	return vm && option->id == OPTION_GUEST &&
	       (!memchr(option->data, 0, option->size) ||
		strcmp((const char *)option->data, vm->name) != 0) &&
	       (!vm->guest ||
		guest_option_trace_id(file, option) != vm->guest->machine->timing.trace_id);
}

static int write_target(struct cut *cut, struct target *target, const struct machine *machine)
{
	dat_options_t options = { 0 };
	FILE *out = target->output.file;
	int ret = 0;

	vec_for_each(option, &machine->file->options) {
		if (option->id != OPTION_TRACESYNC &&
		    !names_other_guest(target, machine->file, option))
			ret |= dat_options_add(&options, option->id, option->data, option->size);
	}
	if (!ret && machine->stored.present)
		ret = add_own_option(&options, machine, target);
	if (!ret)
		ret = dat_copy_window(out, &target->excerpt, &options, &target->window,
				      editor_of(target), &cut->event_count);
	if (!ret && (fflush(out) || ferror(out)))
		ret = fail("%s: cannot write: %m", target->path.text);
	cut->bytes += ftello(out);
	dat_options_free(&options);
	return ret;
}

static int write_files(struct cut *cut, const struct replay *replay, const char *directory,
		       struct target *targets)
{
	const struct recording *recording = replay->recording;
	int ret = survey_events(replay, cut->kept, targets);

	for (size_t i = 0; !ret && i < recording->machines.count; i++) {
		const struct machine *machine = &recording->machines.at[i];

		if (!targets[i].is_left_out)
			ret = open_target(&targets[i], replay, machine, directory)
				      ?: write_target(cut, &targets[i], machine);
	}
	for (size_t i = 0; i < recording->machines.count; i++)
		ret = targets[i].output.file ? output_close(&targets[i].output, ret) : ret;
	for (size_t i = 0; i < recording->machines.count; i++)
		dat_excerpt_close(&targets[i].excerpt);
	return ret;
}

int cut_write(struct cut *cut, struct replay *replay, const char *directory)
{
	struct tenant tenant = { 0 };
	struct target *targets;
	int ret;

	if (make_sudo_users_directory(directory, 0777) && errno != EEXIST)
		return fail("cannot create %s: %m", directory);
	targets = alloc_zeroed(replay->machines.count, sizeof(*targets));
	ret = !targets ? -1 : tenant_is_asked_for(replay) ? tenant_open(&tenant, replay) : 0;
	for (size_t i = 0; !ret && tenant.vm && i < replay->machines.count; i++) {
		targets[i].tenant = i ? NULL : &tenant;
		targets[i].is_left_out = i && i != tenant.vm->machine;
	}
	ret = ret ?: write_files(cut, replay, directory, targets);
	tenant_close(&tenant);
	free(targets);
	return ret;
}
