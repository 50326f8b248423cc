/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the preloaded libraries share. */
#ifndef PLUGIN_PRELOAD_H
#define PLUGIN_PRELOAD_H

#define EXPORTED __attribute__((visibility("default")))

/* The function that ours of the same name stands in front of. */
#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* Take the library with @own_symbol out of LD_PRELOAD, or the traced command would inherit it. */
void leave_preload(const void *own_symbol);

#endif
