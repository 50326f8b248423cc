// SPDX-License-Identifier: LGPL-2.1-or-later
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/access.h"
#include "base/io.h"
#include "session/journal.h"

#define JOURNAL_MAGIC "tracesync journal"
#define JOURNAL_BYTES_MAX (128 << 20)
#define JOURNALS_MAX 1024

/* ptp_kvm's part stands at a record's end, where readers that do not know it stop. */
static const enum source first_sources[] = { SOURCE_KVM, SOURCE_EXITS, SOURCE_ROUNDTRIP };

static void put_rounds(struct writer *writer, const rounds_t *rounds, bool whole)
{
	size_t count = whole ? rounds->count : MIN(rounds->count, 1);

	put_uint(writer, 4, count);
	for (size_t i = rounds->count - count; i < rounds->count; i++)
		round_put(writer, &rounds->at[i]);
}

/* A source that gave nothing this time repeats its last round, which is then dropped here. */
static int get_rounds(struct reader *reader, rounds_t *rounds)
{
	for (size_t count = get_count(reader, 32, ROUNDS_MAX); count; count--) {
		struct round round = round_get(reader);

		if ((!rounds->count || memcmp(vec_last(rounds), &round, sizeof(round)) != 0) &&
		    rounds_add(rounds, round))
			return -1;
	}
	return 0;
}

static void put_facts(struct writer *writer, const struct session_facts *facts)
{
	put_string(writer, facts->peer);
	clock_info_put(writer, &facts->host);
	clock_info_put(writer, &facts->guest);
	put_uint(writer, 8, facts->kvm_rate);
	put_uint(writer, 1, facts->unsteady);
	put_uint(writer, 4, facts->rounds);
	put_uint(writer, 8, facts->cost.wall_ns);
	put_uint(writer, 8, facts->cost.guest_cpu_ns);
	put_uint(writer, 4, facts->cost.exits);
	put_uint(writer, 4, facts->cost.round_trips);
	put_uint(writer, 8, facts->file_key);
	for (size_t i = 0; i < ARRAY_SIZE(first_sources); i++)
		put_string(writer, facts->absent[first_sources[i]]);
	put_string(writer, facts->failure);
}

static void get_facts(struct reader *reader, struct session_facts *facts)
{
	get_text(reader, facts->peer, sizeof(facts->peer));
	clock_info_get(reader, &facts->host);
	clock_info_get(reader, &facts->guest);
	facts->kvm_rate = (int64_t)get_uint(reader, 8);
	reader->failed |= facts->kvm_rate && !rate_is_valid(facts->kvm_rate);
	facts->unsteady = get_uint(reader, 1);
	facts->rounds = get_uint(reader, 4);
	facts->cost.wall_ns = get_time(reader);
	facts->cost.guest_cpu_ns = get_time(reader);
	facts->cost.exits = get_uint(reader, 4);
	facts->cost.round_trips = get_uint(reader, 4);
	facts->file_key = get_uint(reader, 8);
	for (size_t i = 0; i < ARRAY_SIZE(first_sources); i++)
		get_text(reader, facts->absent[first_sources[i]], sizeof(facts->absent[0]));
	get_text(reader, facts->failure, sizeof(facts->failure));
}

static void put_record(struct writer *writer, const struct session *session, bool whole)
{
	size_t begin = block_begin(writer);

	put_facts(writer, &session->facts);
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++)
		put_rounds(writer, &session->relations.rounds[clock], whole);
	put_uint(writer, 4, session->cpus.count);
	vec_for_each(cpu, &session->cpus) {
		put_uint(writer, 4, cpu->tid);
		put_uint(writer, 1, cpu->too_many_steps);
		for (size_t i = 0; i < ARRAY_SIZE(first_sources); i++)
			put_rounds(writer, &cpu->rounds[first_sources[i]], whole);
		put_uint(writer, 4, cpu->steps.count);
		vec_for_each(step, &cpu->steps)
			put_span(writer, (struct span){ step->host_raw, step->guest_raw });
	}
	put_string(writer, session->facts.absent[SOURCE_PTP_KVM]);
	vec_for_each(cpu, &session->cpus)
		put_rounds(writer, &cpu->rounds[SOURCE_PTP_KVM], whole);
	if (whole && session->machine_facts.bytes.count) {
		put_uint(writer, 4, session->machine_facts.bytes.count);
		put_bytes(writer, session->machine_facts.bytes.at,
			  session->machine_facts.bytes.count);
	}
	block_end(writer, begin);
}

static int get_cpu(struct reader *reader, struct session_cpu *cpu)
{
	cpu->tid = (int32_t)get_uint(reader, 4);
	cpu->too_many_steps = get_uint(reader, 1);
	for (size_t i = 0; i < ARRAY_SIZE(first_sources); i++) {
		if (get_rounds(reader, &cpu->rounds[first_sources[i]]))
			return -1;
	}
	cpu->steps.count = 0;
	for (size_t count = get_count(reader, 16, SESSION_STEPS_MAX); count; count--) {
		struct span pair = get_span(reader);

		if (vec_push(&cpu->steps, (struct tsc_step){ pair.min, pair.max }))
			return -1;
	}
	return 0;
}

static int get_ptp_kvm(struct reader *reader, struct session *session, size_t cpus)
{
	get_text(reader, session->facts.absent[SOURCE_PTP_KVM], sizeof(session->facts.absent[0]));
	for (size_t cpu = 0; cpu < cpus; cpu++) {
		if (get_rounds(reader, &session->cpus.at[cpu].rounds[SOURCE_PTP_KVM]))
			return -1;
	}
	return 0;
}

static int get_record(struct reader *reader, struct session *session)
{
	size_t cpus;

	get_facts(reader, &session->facts);
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++) {
		if (get_rounds(reader, &session->relations.rounds[clock]))
			return -1;
	}
	cpus = get_count(reader, 21, SESSION_CPUS_MAX);
	if (session_set_cpus(session, cpus))
		return -1;
	for (size_t cpu = 0; cpu < cpus; cpu++) {
		if (get_cpu(reader, &session->cpus.at[cpu]))
			return -1;
	}
	if (reader->left && get_ptp_kvm(reader, session, cpus))
		return -1;
	if (reader->left) {
		struct reader facts = get_block(reader);

		session->machine_facts.bytes.count = 0;
		put_bytes(&session->machine_facts, facts.at, facts.left);
	}
	return reader->failed ? fail("damaged: a record makes no sense") : 0;
}

int journal_parse(const uint8_t *data, size_t size, struct session *session)
{
	struct reader reader = reader_of(data, size);
	unsigned int version;

	if (strcmp(get_string(&reader), JOURNAL_MAGIC) != 0)
		return fail("not a tracesync journal");
	version = get_uint(&reader, 2);
	if (version != JOURNAL_VERSION)
		return fail("journal version %u, and this tracesync knows %d; upgrade it", version,
			    JOURNAL_VERSION);
	for (struct reader record = get_block(&reader); !record.failed;
	     record = get_block(&reader)) {
		if (get_record(&record, session))
			return -1;
	}
	return 0;
}

struct long_text journal_directory(const char *host_path)
{
	struct long_text directory;

	snprintf(directory.text, sizeof(directory.text), "%s" JOURNAL_DIRECTORY_SUFFIX, host_path);
	return directory;
}

void journal_init(struct journal *journal, const char *directory)
{
	static atomic_int serial;

	*journal = (struct journal){ 0 };
	if (directory)
		snprintf(journal->path, sizeof(journal->path), "%s/%d-%d" JOURNAL_SUFFIX, directory,
			 getpid(), serial++);
}

int journal_update(struct journal *journal, const struct session *session)
{
	bool whole = !journal->size || ++journal->appended >= ROUNDS_MAX;
	uint64_t offset = whole ? 0 : journal->size;
	struct writer writer = WRITER_INIT;
	char path[PATH_MAX + 8];
	int fd, ret;

	if (!journal->path[0])
		return 0;
	if (whole) {
		put_string(&writer, JOURNAL_MAGIC);
		put_uint(&writer, 2, JOURNAL_VERSION);
	}
	put_record(&writer, session, whole);
	snprintf(path, sizeof(path), "%s%s", journal->path, whole ? ".new" : "");
	fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (whole ? O_CREAT | O_TRUNC : 0), 0600);
	ret = fd < 0	      ? fail("%m")
	      : writer.failed ? -1
			      : write_at(fd, writer.bytes.at, writer.bytes.count, offset);
	if (!ret && whole)
		give_to_sudo_user(fd);
	if (!ret && whole && rename(path, journal->path))
		ret = fail("%m");
	if (fd >= 0)
		close(fd);
	/* After a failure the next update starts afresh. */
	journal->size = ret ? 0 : offset + writer.bytes.count;
	journal->appended = whole ? 0 : journal->appended;
	vec_free(&writer.bytes);
	return ret ? fail("%s: %s", journal->path, failure()) : 0;
}

static int load_journal(int directory_fd, const char *name, struct session *session)
{
	int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK), ret;
	uint8_t *data = NULL;
	struct stat status;

	if (fd < 0)
		return fail("%m");
	snprintf(session->journal_name, sizeof(session->journal_name), "%s", name);
	if (fstat(fd, &status) || status.st_size > JOURNAL_BYTES_MAX) {
		ret = fail("larger than the limit of %d bytes", JOURNAL_BYTES_MAX);
	} else {
		data = alloc_zeroed(status.st_size, 1);
		ret = !data || read_at(fd, data, status.st_size, 0)
			      ? -1
			      : journal_parse(data, status.st_size, session);
	}
	free(data);
	close(fd);
	return ret;
}

static bool is_journal(const char *name, bool or_unfinished)
{
	const char *suffix = strstr(name, JOURNAL_SUFFIX);

	return suffix && (or_unfinished || !strcmp(suffix, JOURNAL_SUFFIX));
}

int journals_load(const char *directory, sessions_t *sessions)
{
	DIR *dir = opendir(directory);
	struct dirent *entry;
	int ret = 0;

	if (!dir)
		return errno == ENOENT ? 0 : fail("%s: %m", directory);
	while (!ret && (entry = readdir(dir)) && sessions->count < JOURNALS_MAX) {
		if (is_journal(entry->d_name, false) &&
		    (!vec_add(sessions) ||
		     load_journal(dirfd(dir), entry->d_name, vec_last(sessions))))
			ret = fail("%s/%s: %s", directory, entry->d_name, failure());
	}
	closedir(dir);
	return ret;
}

void sessions_free(sessions_t *sessions)
{
	vec_for_each(session, sessions)
		session_free(session);
	vec_free(sessions);
}

void journals_remove(const char *directory, const char *name)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!dir)
		return;
	while ((entry = readdir(dir))) {
		if (name ? !strcmp(entry->d_name, name) : is_journal(entry->d_name, true))
			unlinkat(fd, entry->d_name, 0);
	}
	closedir(dir);
	rmdir(directory);
}
