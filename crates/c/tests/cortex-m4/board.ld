/* The memory of QEMU's mps2-an386, cut down to that of a small microcontroller. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.exidx*) } > FLASH
    /* QEMU loads these in place, so the firmware copies and clears nothing. */
    .data : { *(.data*) } > RAM
    .bss : { *(.bss*) *(COMMON) . = ALIGN(4); stack_limit = .; } > RAM
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
ENTRY(start)
