//! Any file is refused or read, and a program's copy asks for just what it was told to.

#![no_main]

use boks::build::compose::elf::Elf;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(elf) = Elf::parse(bytes) else {
        return;
    };
    let patch = elf.redirect("/loader", &["/lib".into()], &["liba".into()]);
    let (Ok(before), Ok(patch)) = (elf.needs(), patch) else {
        return;
    };
    assert!(patch.offset >= bytes.len() as u64);
    if before.loader.is_some() && patch.offset < 1 << 20 {
        let mut copy = [&patch.header, &bytes[patch.header.len()..]].concat();
        copy.resize(patch.offset as usize, 0);
        copy.extend(patch.tail);
        let after = Elf::parse(&copy).unwrap().needs().unwrap();
        assert_eq!(after.loader.unwrap(), "/loader");
        assert_eq!([after.folders, after.libraries].concat(), ["/lib", "liba"]);
    }
});
