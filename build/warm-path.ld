/* Puts the code of a warm start side by side, so that fewer pages are faulted in and mapped.
   What is missing here only costs speed. */
SECTIONS {
  .text.warm : {
    *(.text.main .text._ZN4boks3sys* .text._ZN4boks3cli4main* .text._ZN4boks3cli8dispatch* .text._ZN4boks3cli8run_*)
    *(.text._ZN4boks3cli5flags* .text._ZN4boks3cli7options* .text._ZN4boks3cli7request* .text._ZN4boks3cli4tool*)
    *(.text._ZN4boks4dirs* .text._ZN4boks4memo* .text._ZN4boks5tools* .text._ZN4boks3run*)
    *(.text._ZN4boks5store* .text._ZN4boks5image3tag* .text._ZN4boks5image9reference* .text._ZN4boks5image3get*)
    *(.text._ZN4boks5image5Image* .text._ZN4boks5image6digest* .text._ZN4boks5build5stage* .text._ZN4boks5build7builder*)
    *(.text._ZN4boks5build8packages7provide* .text._ZN4boks4repo* .text._ZN4boks8symlinks* .text._ZN4boks10small_file*)
    *(.text._ZN4boks8terminal* .text._ZN4boks4plan* .text._ZN4boks6policy* .text._ZN4boks7backend*)
    *(.text._ZN*LT$boks..plan* .text._ZN*LT$boks..grants* .text._ZN*LT$boks..origin* .text._ZN*LT$boks..sys*)
    *(.text._ZN*LT$boks..tools* .text._ZN*LT$boks..config..spec* .text._ZN*LT$boks..image..reference* .text._ZN*LT$boks..image..digest*)
    *(.text._ZN*postcard* .text._ZN6rustix* .text._ZN*LT$rustix* .text._ZN4sha26sha256* .text._ZN10serde_core2de*)
    *(.text._ZN5alloc7raw_vec* .text._ZN5alloc3vec* .text._ZN*LT$alloc..vec* .text._ZN*LT$alloc..string*)
    *(.text._ZN5alloc11collections5btree* .text._ZN*LT$alloc..collections..btree*)
    *(.text._ZN3std* .text._ZN*LT$std..* .text._ZN4core3str* .text._ZN4core4iter* .text._ZN*LT$core..iter* .text._ZN*LT$core..str* .text._ZN*LT$core..hash*)
    *(.text._R*3std4path* .text._R*3std3env* .text._R*3std2fs* .text._R*3std3sys2fs* .text._R*3std3sys3env* .text._R*3std3sys4args*)
    *(.text._R*4core3fmt* .text._R*4core3str* .text._R*5alloc* .text._R*7___rustc*)
  }
} INSERT BEFORE .text;
