// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/parallel.h"
#include "timeline/timelines.h"

#define CYCLES_PER_NS_MAX 6

struct scans {
	struct timelines *timelines;
	struct guest_scan *guests;
};

/* The host is the first job, since it is by far the longest. The guests' jobs follow. */
static int scan_job(void *context, size_t job)
{
	struct timelines *timelines = ((struct scans *)context)->timelines;
	struct guest_scan *guest = ((struct scans *)context)->guests;

	if (!job--)
		return host_scan(&timelines->host, recording_host(timelines->recording)->file,
				 &timelines->spill);
	for (; job >= guest->job_count; guest++)
		job -= guest->job_count;
	return guest_scan_job(guest, job);
}

/* Both sides' rounding can move a guest's event across an entry or an exit. */
static int64_t rounding_host_raw(const struct recording *recording)
{
	const struct machine *host = recording_host(recording);
	int64_t guest_raw = 0;

	vec_for_each(machine, &recording->machines)
		guest_raw =
			MAX(guest_raw, machine->parent ? machine->file->text_resolution_raw : 0);
	return host->file->text_resolution_raw +
	       guest_raw * (clock_counts_cycles(host->timing.clock) ? CYCLES_PER_NS_MAX : 1);
}

int timelines_read(struct timelines *timelines, const struct recording *recording)
{
	size_t count = recording->machines.count - 1, jobs = 1;
	struct scans scans = { timelines, alloc_zeroed(count, sizeof(*scans.guests)) };
	int ret;

	*timelines = (struct timelines){ .recording = recording,
					 .host.rounding_host_raw = rounding_host_raw(recording) };
	spill_open(&timelines->spill);
	ret = scans.guests ? vec_reserve(&timelines->guests, count) : -1;
	for (size_t i = 0; !ret && i < count; i++) {
		ret = guest_scan_open(&scans.guests[i], vec_add(&timelines->guests),
				      recording->machines.at[i + 1].file, &timelines->spill);
		jobs += scans.guests[i].job_count;
	}
	if (!ret)
		ret = parallel_for(jobs, scan_job, &scans);
	if (!ret)
		ret = host_add_holes(&timelines->host, &timelines->host.unflagged,
				     &timelines->spill);
	for (size_t i = 0; scans.guests && i < count; i++) {
		if (!ret)
			ret = guest_scan_finish(&scans.guests[i]);
		guest_scan_free(&scans.guests[i]);
	}
	free(scans.guests);
	return ret;
}

void timelines_free(struct timelines *timelines)
{
	vec_for_each(guest, &timelines->guests)
		guest_timeline_free(guest);
	vec_free(&timelines->guests);
	host_timeline_free(&timelines->host);
	if (timelines->recording)
		spill_close(&timelines->spill);
	timelines->recording = NULL;
}
