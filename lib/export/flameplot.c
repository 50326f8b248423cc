// SPDX-License-Identifier: LGPL-2.1-or-later
/* Lost time as a flame graph that hangs down: the VM at the top, and the innermost code at the
 * bottom. */
#include "export/plots.h"
#include "export/svg.h"

#define PITCH 18
#define DEPTH_MAX 48
#define CHARACTER_WIDTH 7

/* Narrower frames are left out, which also bounds the picture's size. */
#define FRAME_LEAST_WIDTH 8.0

/* The length of a line's first @depth + 1 frames, or 0 if it has fewer. */
static size_t frames_length(const char *frames, int depth)
{
	const char *at = frames;

	for (; depth && at; depth--)
		at = strchr(at, ';') ? strchr(at, ';') + 1 : NULL;
	return at ? at - frames + strcspn(at, ";") : 0;
}

static void draw_frame(FILE *out, double x, int depth, double width, const char *frames,
		       size_t length, int64_t lost_ns)
{
	const char *name = memrchr(frames, ';', length)
				   ? (const char *)memrchr(frames, ';', length) + 1
				   : frames;
	int name_length = (int)(frames + length - name);
	bool is_cause = memmem(name, name_length, ": ", 2);

	fputs("<g tabindex=\"0\"><title>", out);
	markup_text(out, "%.*s, %s", MIN(name_length, 100), name, duration_text(lost_ns, 0).text);
	fputs("</title>", out);
	svg_box(out, x, depth * PITCH, width - 1, PITCH - 1, is_cause ? SVG_ORANGE : SVG_SKY);
	if (width >= 4 * CHARACTER_WIDTH)
		svg_text(out, x + width / 2, depth * PITCH + 13, SVG_ON_BAR, "%.*s",
			 MIN(name_length, (int)(width / CHARACTER_WIDTH) - 1), name);
	fputs("</g>\n", out);
}

/* The lines are sorted, so those with the same first frames are neighbours. Returns whether any is
 * wide enough. */
static bool draw_depth(FILE *out, const folded_lines_t *lines, int depth, double scale)
{
	bool has_any = false;
	double x = 0;

	for (size_t first = 0, next; first < lines->count; first = next) {
		const char *frames = lines->at[first].frames;
		size_t length = frames_length(frames, depth);
		int64_t lost_ns = lines->at[first].lost_ns;

		for (next = first + 1; length && next < lines->count &&
				       frames_length(lines->at[next].frames, depth) == length &&
				       !strncmp(lines->at[next].frames, frames, length);
		     next++)
			lost_ns += lines->at[next].lost_ns;
		if (length && (double)lost_ns * scale >= FRAME_LEAST_WIDTH) {
			has_any = true;
			if (out)
				draw_frame(out, x, depth, (double)lost_ns * scale, frames, length,
					   lost_ns);
		}
		x += (double)lost_ns * scale;
	}
	return has_any;
}

void draw_flames(FILE *out, const folded_lines_t *lines)
{
	double total_ns = 1;
	int depths = 0;

	vec_for_each(line, lines)
		total_ns += (double)line->lost_ns;
	while (depths < DEPTH_MAX && draw_depth(NULL, lines, depths, SVG_WIDTH / total_ns))
		depths++;
	svg_begin(out, depths * PITCH);
	for (int depth = 0; depth < depths; depth++)
		draw_depth(out, lines, depth, SVG_WIDTH / total_ns);
	svg_end(out);
}
