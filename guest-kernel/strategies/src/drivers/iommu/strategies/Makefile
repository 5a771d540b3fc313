# SPDX-License-Identifier: GPL-2.0-only
obj-y += choice.o meter.o space.o stats.o
obj-y += $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/variants/*.c)))
obj-$(CONFIG_DMA_STRATEGY_FAULTS) += dma-faults.o
