// SPDX-License-Identifier: LGPL-2.1-or-later
#include "export/svg.h"

#define MARGIN 12
#define LINE_PITCH 16
#define LINE_CHARACTERS 140

void markup_text(FILE *out, const char *format, ...)
{
	struct long_text text;

	FORMAT_INTO(text.text, format);
	text = clean(text.text);
	for (const char *at = text.text; *at; at++) {
		if (strchr("<>&\"", *at))
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
	}
}

void svg_begin(FILE *out, int height)
{
	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
		"font-family=\"sans-serif\" font-size=\"12\">\n",
		SVG_WIDTH, height, SVG_WIDTH, height);
	fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\" fill=\"white\"/>\n", out);
}

void svg_end(FILE *out)
{
	fputs("</svg>\n", out);
}

void svg_text(FILE *out, double x, double y, enum svg_style style, const char *format, ...)
{
	static const char *const attributes[] = {
		[SVG_LEFT] = "",
		[SVG_RIGHT] = " text-anchor=\"end\"",
		[SVG_MIDDLE] = " text-anchor=\"middle\"",
		[SVG_TITLE] = " font-size=\"14\" font-weight=\"bold\"",
		[SVG_ON_BAR] = " text-anchor=\"middle\" class=\"on-bar\"",
	};
	struct long_text text;

	FORMAT_INTO(text.text, format);
	fprintf(out, "<text x=\"%.1f\" y=\"%.1f\"%s>", x, y, attributes[style]);
	markup_text(out, "%s", text.text);
	fputs("</text>\n", out);
}

void svg_box(FILE *out, double x, double y, double width, double height, const char *fill)
{
	fprintf(out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n",
		x, y, width, height, fill);
}

int svg_paragraph(FILE *out, int y, const char *text)
{
	for (; *text; y += LINE_PITCH) {
		int length = (int)strnlen(text, LINE_CHARACTERS + 1);
		const char *space = length > LINE_CHARACTERS ? memrchr(text, ' ', length) : NULL;

		length = space ? (int)(space - text) : length;
		if (out)
			svg_text(out, MARGIN, y, SVG_LEFT, "%.*s", length, text);
		text += length + !!space;
	}
	return y;
}

double svg_key(FILE *out, double x, double y, const char *fill, const char *label)
{
	svg_box(out, x, y - 10, 12, 12, fill);
	svg_text(out, x + 17, y, SVG_LEFT, "%s", label);
	return x + 36 + 6.6 * (double)strlen(label);
}
