# SPDX-License-Identifier: GPL-2.0-or-later

system_ss.add(when: 'CONFIG_DMA_PROBE',
              if_true: [files('ats.c', 'device.c', 'engine.c', 'gate.c'), zlib])
