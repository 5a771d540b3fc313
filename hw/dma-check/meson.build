# SPDX-License-Identifier: GPL-2.0-or-later
# The checker's sources, and the header that lists its rules. QEMU's build comes here, and so does
# that of the unit tests.

dma_check_names = [
  'guest/code.c', 'guest/description.c', 'guest/guest.c', 'guest/hooks.c', 'guest/memory.c',
  'guest/modules.c', 'guest/stacks.c', 'guest/trampolines.c', 'guest/unwind.c',
  'guest/user-stack.c',
  'guest/linux/dma.c', 'guest/linux/flush-owner.c', 'guest/linux/pages.c',
  'report/clock.c', 'report/finding.c', 'report/verdict.c',
  'invalidation/archive.c', 'invalidation/ats.c', 'invalidation/complete.c',
  'invalidation/current-store.c', 'invalidation/decode.c', 'invalidation/device-stores.c',
  'invalidation/due.c', 'invalidation/flush-calls.c', 'invalidation/history.c',
  'invalidation/iovas.c',
  'invalidation/map-records.c', 'invalidation/markers.c', 'invalidation/nearest-miss.c',
  'invalidation/page-stores.c', 'invalidation/pending.c', 'invalidation/report.c',
  'invalidation/stale.c', 'invalidation/stores.c', 'invalidation/sweep.c',
  'invalidation/tables.c', 'invalidation/torn-entries.c', 'invalidation/tracker.c',
  'invalidation/uses.c', 'invalidation/verify.c', 'invalidation/waits.c',
  'invalidation/windows.c',
  'mappings/attach.c', 'mappings/blame.c', 'mappings/calls.c', 'mappings/compare.c',
  'mappings/devices.c', 'mappings/domains.c', 'mappings/kexec.c', 'mappings/leaks.c',
  'mappings/maps.c', 'mappings/pins.c',
  'dma-api/accesses.c', 'dma-api/api.c', 'dma-api/calls.c', 'dma-api/frees.c', 'dma-api/iommu.c',
  'dma-api/mappings.c', 'dma-api/report.c', 'dma-api/sanitizer.c',
  'checker.c',
]

dma_check_ids = []
dma_check_rules = []
dma_check_checks = []
foreach line : fs.read('rules.txt').split('\n')
  row = line.split()
  if row.length() > 0 and not row[0].startswith('#')
    dma_check_ids += 'AVI_RULE_' + row[0].underscorify().to_upper()
    dma_check_rules += '{ "@0@", @1@ }'.format(row[0], row[1].underscorify().to_upper())
    if row[2] != '-' and row[2] not in dma_check_names
      dma_check_names += row[2]
      dma_check_checks += 'avi_check_' + fs.stem(row[2]).underscorify()
    endif
  endif
endforeach

dma_check_sources = [configure_file(output: 'dma-check-rules.h', configuration: {
  'AVI_RULE_IDS': ', '.join(dma_check_ids),
  'AVI_RULE_NAMES_AND_WEIGHTS': ', '.join(dma_check_rules),
  'AVI_CHECKS': ', '.join(dma_check_checks),
  'AVI_CHECK_POINTERS': '&' + ', &'.join(dma_check_checks),
})]
dma_check = declare_dependency(include_directories: '.')
dma_check_sources += files(dma_check_names)

subdir(meson.project_name() == 'qemu' ? 'qemu' : 'tests')
