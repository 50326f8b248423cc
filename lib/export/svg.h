/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Just enough SVG for our pictures. Each stands alone as a file, or is a part of a page. */
#ifndef EXPORT_SVG_H
#define EXPORT_SVG_H

#include <stdio.h>

#include "base/text.h"

#define SVG_WIDTH 960

/* Grey that shows on white and on black. */
#define SVG_FAINT "#80808028"

/* The colours of Okabe and Ito, which colour-blind readers can tell apart. */
#define SVG_ORANGE "#e69f00"
#define SVG_SKY "#56b4e9"
#define SVG_GREEN "#009e73"
#define SVG_YELLOW "#f0e442"
#define SVG_BLUE "#0072b2"
#define SVG_RED "#d55e00"
#define SVG_PURPLE "#cc79a7"

/* For SVG and for HTML: whatever the text holds stays text. */
void markup_text(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

void svg_begin(FILE *out, int height);
void svg_end(FILE *out);

enum svg_style {
	SVG_LEFT,
	SVG_RIGHT,
	SVG_MIDDLE,
	SVG_TITLE,
	SVG_ON_BAR,
};

void svg_text(FILE *out, double x, double y, enum svg_style style, const char *format, ...)
	PRINTF_LIKE(5, 6);
void svg_box(FILE *out, double x, double y, double width, double height, const char *fill);

/* Lines from @y on, across the picture. Returns the next line's y. With no @out, it only measures.
 */
int svg_paragraph(FILE *out, int y, const char *text);

/* A swatch and its label. Returns where the next one can start. */
double svg_key(FILE *out, double x, double y, const char *fill, const char *label);

#endif
