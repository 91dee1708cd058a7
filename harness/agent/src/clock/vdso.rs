//! The replacement vDSO: a copy of the kernel's, whose symbols lead to our functions or back to the real ones.

use anyhow::{Context, Result};
use elf::ElfBytes;
use elf::abi::{SHT_DYNSYM, STT_FUNC};
use elf::endian::NativeEndian;

use super::PAGE;

/// Where in the code each function starts. Its first word is the address of the real `clock_gettime`.
pub const CLOCK_GETTIME: u64 = 16;
pub const GETTIMEOFDAY: u64 = 320;
pub const TIME: u64 = 416;
/// Of `st_value` in an `Elf64_Sym`.
const VALUE_OFFSET: u64 = 8;

/// The size of what [`replacement`] makes of `real`. The shift file is mapped right behind it.
pub fn size(real: &[u8]) -> u64 {
    (real.len() as u64).next_multiple_of(PAGE) + PAGE
}

/// The bytes to put at the address `at`, for a process that has `real` at `real_at`.
pub fn replacement(real: &[u8], real_at: u64, code: &[u8], at: u64) -> Result<Vec<u8>> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(real)?;
    let section = file.section_headers().and_then(|all| all.iter().find(|section| section.sh_type == SHT_DYNSYM));
    let (section, (symbols, names)) = section.zip(file.dynamic_symbol_table()?).context("the vDSO has no symbols")?;
    let code_at = size(real) - PAGE;
    let mut image = real.to_vec();
    image.resize(code_at as usize, 0);
    image.extend(code);
    let mut put = |offset: u64, word: u64| {
        let place = image.get_mut(offset as usize..offset as usize + 8).context("the vDSO is cut short")?;
        place.copy_from_slice(&word.to_ne_bytes());
        anyhow::Ok(())
    };
    for (index, symbol) in (0..).zip(symbols).filter(|(_, symbol)| symbol.st_symtype() == STT_FUNC) {
        let original = real_at + symbol.st_value;
        let value = match names.get(symbol.st_name as usize)?.trim_start_matches("__vdso_") {
            "clock_gettime" => put(code_at, original).map(|()| code_at + CLOCK_GETTIME)?,
            "gettimeofday" => code_at + GETTIMEOFDAY,
            "time" => code_at + TIME,
            // The copy's own code would not find the kernel's data.
            _ => original.wrapping_sub(at),
        };
        put(section.sh_offset + index * section.sh_entsize + VALUE_OFFSET, value)?;
    }
    Ok(image)
}
