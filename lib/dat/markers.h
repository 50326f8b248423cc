/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What our own recorder writes into markers, and the analysis reads. */
#ifndef DAT_MARKERS_H
#define DAT_MARKERS_H

#define MARKER_TEXT_LOST "tracesync: the top instance no longer had this marker's text"

#endif
