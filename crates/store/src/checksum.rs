//! CRC-32 for WebAssembly, where `crc32fast` would add 16 kB of tables that do not compress to each
//! download. These are computed when they are first needed.

use std::sync::LazyLock;

const POLYNOMIAL: u32 = 0xedb8_8320;

/// What each byte leaves in the register once 0 to 7 more bytes have followed it.
static TABLES: LazyLock<[[u32; 256]; 8]> = LazyLock::new(|| {
    let shift = |register: u32, _| (register >> 1) ^ ((register & 1) * POLYNOMIAL);
    let mut registers: [u32; 256] = std::array::from_fn(|byte| byte as u32);
    std::array::from_fn(|_| {
        registers = registers.map(|register| (0..8).fold(register, shift));
        registers
    })
});

#[derive(Clone)]
pub(crate) struct Hasher(u32);

impl Hasher {
    pub fn new() -> Self {
        Self(!0)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        let tables = &*TABLES;
        let (words, rest) = bytes.as_chunks();
        for &word in words {
            let word = u64::from_le_bytes(word) ^ u64::from(self.0);
            let of = |byte: usize| tables[7 - byte][usize::from((word >> (8 * byte)) as u8)];
            self.0 = of(0) ^ of(1) ^ of(2) ^ of(3) ^ of(4) ^ of(5) ^ of(6) ^ of(7);
        }
        for &byte in rest {
            self.0 = (self.0 >> 8) ^ tables[0][usize::from(self.0 as u8 ^ byte)];
        }
    }

    pub fn finalize(self) -> u32 {
        !self.0
    }
}
